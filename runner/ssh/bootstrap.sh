# Finds Handcar on the host, or takes a copy from standard input, and starts it. $1 names the copy, and $2 any backend.
# It is sent as one line inside single quotes, through whichever login shell the user has. So each line
# ends a command, and none holds a single quote, a backslash or an exclamation mark.
copy="$HOME/.local/lib/handcar/$1";
backend="${2:+--on=$2}";
serve() { echo "handcar-found $1"; exec "$1" _serve $backend; };
for program in "$(command -v handcar)" "$HOME/.local/bin/handcar" "$copy"; do
    if [ -x "$program" ]; then serve "$program"; fi;
done;
echo "handcar-missing $(uname -sm)";
read -r size && mkdir -p "${copy%/*}" || exit 1;
part="$copy.part$$";
head -c "$size" > "$part" && [ "$(wc -c < "$part")" -eq "$size" ] && chmod 755 "$part" && "$part" --version > /dev/null &&
    mv "$part" "$copy" && serve "$copy";
rm -f "$part";
exit 1
