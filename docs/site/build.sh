#!/usr/bin/env bash
# Builds the site. A public name with no comment is an error, and so is a broken link.
# usage: build.sh PYTHON BUILD_DIR SITE_DIR, where PYTHON has requirements.txt and can import the package in BUILD_DIR
set -euo pipefail
export KEYWAY_DOCS_PYTHON=$1 KEYWAY_DOCS_WORK=$2/site PYTHONPATH=$2/python PYTHONDONTWRITEBYTECODE=1
pages=$KEYWAY_DOCS_WORK/pages
cd "$(dirname "$0")/../.."

rm -rf "$KEYWAY_DOCS_WORK" "$3"
mkdir -p "$pages/docs/reference"
cat README.md docs/site/contents.md >"$pages/index.md"
cp -r docs/*.md docs/*.svg docs/tutorials "$pages/docs"
cp docs/site/python-reference.rst "$pages/docs/reference/python.rst"
doxygen docs/site/Doxyfile
"$1" docs/site/reference.py "$KEYWAY_DOCS_WORK/xml" "$pages/docs/reference"
"$1" -m sphinx --quiet --fail-on-warning --conf-dir docs/site --doctree-dir "$KEYWAY_DOCS_WORK/trees" "$pages" "$3"
echo "$3/index.html"
