// Package strictjson decodes what users write, so that no part of it is ignored.
package strictjson

import (
	"bytes"
	"encoding/json"
	"errors"
)

// Unmarshal is json.Unmarshal, but refuses a field that into does not have. It returns io.EOF for blank data.
func Unmarshal(data []byte, into any) error {
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.DisallowUnknownFields()
	if err := dec.Decode(into); err != nil {
		return err
	}
	if len(bytes.TrimSpace(data[dec.InputOffset():])) > 0 {
		return errors.New("text follows the JSON value")
	}
	return nil
}
