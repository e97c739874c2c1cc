git diff | tiller -p "Review this change"
tiller -c -p "Now fix what you found" --mode edit --allow "bash(pytest *)"
