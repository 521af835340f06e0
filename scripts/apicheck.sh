#!/usr/bin/env bash
# Fails if a program written against the exported API of a commit could break with the working tree's.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# A release is a commit that changes the file VERSION. One that is checked out is held to the release before it.
last_release() {
	if [[ $(git rev-parse --is-shallow-repository 2>/dev/null) != false ]]; then
		echo "apicheck.sh: finding the last release needs the whole history; fetch it, or name a commit with BASE=" >&2
		exit 2
	fi
	local before
	before=$(git log -1 --format=%h HEAD^ -- VERSION)
	if [[ $(git show "$before:VERSION") == v0.0.0 ]]; then
		git log -1 --format=%h -- VERSION # nothing was released before
	else
		echo "$before"
	fi
}

apidiff=${1:?usage: apicheck.sh APIDIFF [COMMIT]}
base=${2:-$(last_release)}
if ! git rev-parse --quiet --verify "$base^{commit}" >/dev/null; then
	echo "apicheck.sh: $base is no commit of this clone; fetch it, or name another with BASE=" >&2
	exit 2
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
module=$(go list -m)
git archive --prefix=base/ "$base" | tar -x -C "$work"
(cd "$work/base" && "$apidiff" -m -w "$work/base.api" "$module")
"$apidiff" -m -w "$work/new.api" "$module"

# apidiff exits with 0 whatever it finds, and names each internal package that it skips.
"$apidiff" -m -incompatible "$work/base.api" "$work/new.api" >"$work/changes" 2>"$work/log" || { cat "$work/log" >&2; exit 2; }
if grep -Ev '^- (package )?[^ ]*/(examples|test|cmd)/' "$work/changes"; then
	echo "apicheck.sh: these changes would break programs written against $base" >&2
	exit 1
fi
echo "The exported API is compatible with $base."
