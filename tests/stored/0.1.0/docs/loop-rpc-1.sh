echo '{"type":"prompt","id":"1","prompt":"Make the tests pass"}' | tiller run --rpc --mode edit
