package postgres

// Installed says what is missing, if anything.
func Installed() error {
	_, err := programs()
	return err
}
