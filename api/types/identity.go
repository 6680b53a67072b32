package types

// Identity answers GET /api/v1/whoami with who the call's token speaks for.
type Identity struct {
	User string `json:"user"`
	// Role is admin, operator or viewer.
	Role string `json:"role"`
}
