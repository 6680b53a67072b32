_gale() {
	local choice
	COMPREPLY=()
	while IFS= read -r choice; do
		COMPREPLY+=("$choice")
	done < <(gale __complete "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
}
complete -o default -F _gale gale
