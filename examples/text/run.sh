#!/usr/bin/env bash
# Searches household tips by their meaning. Run it in an empty directory, with segivf on the PATH and
# requirements.txt installed. The first run downloads a model of 90 MB from the Hugging Face hub.
set -euo pipefail
here=$(dirname "$0")
embed() { python3 "$here/embed.py"; }

echo "# Index"
embed <"$here/tips.jsonl" >vectors.jsonl
segivf add tips vectors.jsonl

echo "# Search"
echo "How do I stop metal from corroding?" | embed >question.jsonl
segivf search tips question.jsonl -k 2 --fields

echo "# Filter"
segivf search tips question.jsonl -k 1 --fields --where "topic = 'bicycle'"

echo "# Update"
embed <<<'{"id": 20, "topic": "bicycle", "text": "Paint scratches in a steel frame to stop corrosion."}' | segivf add tips -
segivf delete tips 4
segivf search tips question.jsonl -k 2 --fields

echo "# Back up and restore"
segivf backup tips backups/tips
rm -r tips
segivf backup backups/tips tips
segivf check tips
segivf search tips question.jsonl -k 2 --fields

# Starts a server on a free port, and sets url.
serve() {
	: >serve.log
	segivf serve "$1" --listen 127.0.0.1:0 2>>serve.log &
	server=$!
	trap 'kill $server' EXIT
	until url=$(grep -o 'http://[0-9.:]*' serve.log); do
		kill -0 $server
		sleep 0.1
	done
}
stop() {
	trap - EXIT
	kill $server
	wait $server
}

echo "# Serve"
serve .
python3 "$here/client.py" "$url" <question.jsonl

echo "# Back up the running server, and serve the copy"
segivf backup . restored
stop
serve restored
python3 "$here/client.py" "$url" <question.jsonl
stop
