package blob

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"

	"github.com/galestream/gale/internal/control"
)

// lettersFormat is the version of a blob of dead letters.
const lettersFormat = 1

type lettersBlob struct {
	Format int `json:"format"`
	// Run and Spout keep two batches with the same letters from being taken for one.
	Run     string           `json:"run"`
	Spout   string           `json:"spout"`
	Letters []control.Letter `json:"letters"`
}

// PutLetters stores a spout's dead letters, as Put does.
func (s *Service) PutLetters(ctx context.Context, run, spout string, letters []control.Letter) (control.LetterBatch, error) {
	data, err := json.Marshal(lettersBlob{lettersFormat, run, spout, letters})
	if err != nil {
		return control.LetterBatch{}, err
	}
	name, err := s.Put(ctx, bytes.NewReader(data))
	return control.LetterBatch{Blob: name, Spout: spout, Count: len(letters)}, err
}

// Letters reads what PutLetters stored.
func (s *Service) Letters(ctx context.Context, batch control.LetterBatch) ([]control.Letter, error) {
	path, err := s.Path(ctx, batch.Blob)
	if err != nil {
		return nil, err
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var stored lettersBlob
	if err := json.Unmarshal(data, &stored); err != nil {
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	if stored.Format != lettersFormat {
		return nil, fmt.Errorf("%s has format %d, but this gale reads format %d; upgrade it", path, stored.Format, lettersFormat)
	}
	return stored.Letters, nil
}
