package blob

import (
	"bytes"
	"context"
	"os"

	"github.com/galestream/gale/internal/control"
)

// PutLetters stores a spout's dead letters, as Put does.
func (s *Service) PutLetters(ctx context.Context, run, spout string, letters []control.Letter) (control.LetterBatch, error) {
	data, err := control.EncodeLetters(run+" "+spout, letters)
	if err != nil {
		return control.LetterBatch{}, err
	}
	name, err := s.Put(ctx, bytes.NewReader(data))
	return control.BatchOf(name, spout, letters), err
}

// Letters reads a batch of dead letters.
func (s *Service) Letters(ctx context.Context, batch control.LetterBatch) ([]control.Letter, error) {
	data, err := s.Read(ctx, batch.Blob)
	if err != nil {
		return nil, err
	}
	return control.DecodeLetters(data)
}

// Read returns what Path finds.
func (s *Service) Read(ctx context.Context, name string) ([]byte, error) {
	path, err := s.Path(ctx, name)
	if err != nil {
		return nil, err
	}
	return os.ReadFile(path)
}
