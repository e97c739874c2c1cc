echo '{"cmd":"submit","text":"What does this project do?"}' | tiller rpc
