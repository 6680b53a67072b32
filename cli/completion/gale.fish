function __gale_choices
	set -l typed (commandline --current-token --cut-at-cursor)
	set -l words (commandline --current-process --tokenize --cut-at-cursor) "$typed"
	set -l choices (gale __complete $words[2..] 2>/dev/null)
	if set -q choices[1]
		printf '%s\n' $choices
	else
		__fish_complete_path "$typed"
	end
end
complete --command gale --no-files --arguments '(__gale_choices)'
