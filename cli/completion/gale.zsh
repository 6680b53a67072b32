_gale() {
	local -a choices
	choices=(${(f)"$(gale __complete "${(@)words[2,CURRENT]}" 2>/dev/null)"})
	if ((${#choices})); then
		compadd -a choices
	else
		_files
	fi
}
compdef _gale gale
