package auth

import (
	"errors"
	"fmt"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

// Role says what the holder of an API token may do.
type Role string

// The roles, from the most to the least powerful.
const (
	RoleAdmin    Role = "admin"
	RoleOperator Role = "operator"
	RoleViewer   Role = "viewer"
)

// ParseRole returns the role with this name.
func ParseRole(name string) (Role, error) {
	switch role := Role(name); role {
	case RoleAdmin, RoleOperator, RoleViewer:
		return role, nil
	default:
		return "", fmt.Errorf("unknown role %q: use admin, operator or viewer", name)
	}
}

// Identity is the user and the role in an API token.
type Identity struct {
	User string
	Role Role
}

func (id Identity) validate() error {
	if id.User == "" {
		return errors.New("a token needs a user name")
	}
	_, err := ParseRole(string(id.Role))
	return err
}

type claims struct {
	jwt.RegisteredClaims
	Role Role `json:"role"`
}

// Token returns an API token for id, valid for as long as the secret is.
func (k *Keys) Token(id Identity) (string, error) {
	if err := id.validate(); err != nil {
		return "", err
	}
	return jwt.NewWithClaims(jwt.SigningMethodHS256, claims{
		RegisteredClaims: jwt.RegisteredClaims{Subject: id.User, IssuedAt: jwt.NewNumericDate(time.Now())},
		Role:             id.Role,
	}).SignedString(k.tokenKey())
}

// Verify returns the identity in a token that this cluster's secret signed.
func (k *Keys) Verify(token string) (Identity, error) {
	var got claims
	key := func(*jwt.Token) (any, error) { return k.tokenKey(), nil }
	_, err := jwt.ParseWithClaims(token, &got, key,
		jwt.WithValidMethods([]string{jwt.SigningMethodHS256.Alg()}), jwt.WithStrictDecoding())
	id := Identity{User: got.Subject, Role: got.Role}
	if err == nil {
		err = id.validate()
	}
	if err != nil {
		return Identity{}, fmt.Errorf("invalid API token: %w", err)
	}
	return id, nil
}

func (k *Keys) tokenKey() []byte { return derive(k.root, "api token") }
