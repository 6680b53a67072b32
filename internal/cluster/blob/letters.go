package blob

import (
	"bytes"
	"context"
	"os"

	"github.com/galestream/gale/internal/control"
)

// PutLetters stores a batch of dead letters, as PutUpload does. origin is as in control.EncodeLetters.
func (s *Service) PutLetters(ctx context.Context, origin string, kind control.LetterKind, letters []control.Letter) (control.LetterBatch, error) {
	data, err := control.EncodeLetters(origin, letters)
	if err != nil {
		return control.LetterBatch{}, err
	}
	name, err := s.PutUpload(ctx, bytes.NewReader(data), Upload{})
	batch := control.BatchOf(name, kind.Source, letters)
	batch.AtBolt, batch.Bytes = kind.AtBolt, int64(len(data))
	return batch, err
}

// Letters reads a batch of dead letters.
func (s *Service) Letters(ctx context.Context, batch control.LetterBatch) ([]control.Letter, error) {
	data, err := s.Read(ctx, batch.Blob)
	if err != nil {
		return nil, err
	}
	letters, err := control.DecodeLetters(data)
	return batch.Remaining(letters), err
}

// Read returns the content of a blob, which it fetches as Path does.
func (s *Service) Read(ctx context.Context, name string) ([]byte, error) {
	path, err := s.Path(ctx, name)
	if err != nil {
		return nil, err
	}
	return os.ReadFile(path)
}

// Size returns the size of a blob, which it fetches as Path does.
func (s *Service) Size(ctx context.Context, name string) (int64, error) {
	path, err := s.Path(ctx, name)
	if err != nil {
		return 0, err
	}
	info, err := os.Stat(path)
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}
