#!/bin/bash
# A compiler launcher for ggml. Its matrix products and attention take hours to build on two cores, so each of their
# files becomes an empty object, and the program must not call them.
if [[ " $* " =~ /(template-instances/[^/\ ]*|mmq|mmvq|mmvf|mmf|fattn[a-z-]*)\.cu\ -o\ ([^\ ]+) ]]; then
    exec cc -x c -c /dev/null -o "${BASH_REMATCH[2]}"
fi
exec "$@"
