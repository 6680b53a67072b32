package postgres

import (
	"os"
	"path/filepath"
)

// Replica starts a streaming standby, with the server's settings. "select pg_promote()" makes it a primary.
func (s *Server) Replica() (*Server, error) {
	return start(s.Password, s.settings, func(r *Server) error {
		_, err := r.Run("pg_basebackup", "--dbname", s.URL(), "-D", "data", "--write-recovery-conf", "--checkpoint=fast", "--no-sync")
		return err
	})
}

// Demote restarts a primary as a standby that follows no server.
func (s *Server) Demote() error {
	s.Stop()
	if err := os.WriteFile(filepath.Join(s.Dir, "data", "standby.signal"), nil, 0o644); err != nil { // the folder is private
		return err
	}
	return s.Start()
}
