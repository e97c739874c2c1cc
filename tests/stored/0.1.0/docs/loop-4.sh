tiller run --worktree export -p "Add a CSV export"
tiller run --worktree export --continue
