#!/bin/sh
# A stand-in for nvidia-smi's selective queries and its XML report. It answers from the tables beside it.
PATH=/usr/bin:/bin:$PATH
dir=${0%/*}
echo "$*" >>"$dir/calls"
if [ -e "$dir/answer" ]; then
	sed 1d "$dir/answer"
	exit "$(sed 1q "$dir/answer")"
fi
case "$*" in
--query-gpu=*" --format=csv,noheader,nounits") table=gpu ;;
--query-compute-apps=*" --format=csv,noheader,nounits") table=compute-apps ;;
"-q -x") exec cat "$dir/report" ;;
*)
	echo "Invalid combination of input arguments."
	exit 2
	;;
esac
exec awk -F '\t' -v fields="${1#*=}" '
NR == 1 {
	for (i = 1; i <= NF; i++) column[$i] = i
	count = split(fields, wanted, ",")
	for (i = 1; i <= count; i++) if (!(wanted[i] in column)) {
		printf "Field \"%s\" is not a valid field to query.\n", wanted[i]
		exit 2
	}
	next
}
{ for (i = 1; i <= count; i++) printf "%s%s", $(column[wanted[i]]), (i < count ? ", " : "\n") }
' "$dir/$table"
