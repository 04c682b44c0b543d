# Sourced by the other scripts. `set_up EXTRAS` puts seatrial in .venv, once, and that on the PATH.
checkout=$(cd "$(dirname "$0")/.." && pwd)

set_up() {
    venv=$checkout/.venv
    stamp=$venv/installed$(printf %s "$1" | tr -c '[:alnum:]' -)
    if ! cmp -s "$checkout/pyproject.toml" "$stamp"; then
        echo "Setting up $venv" >&2
        [ -x "$venv/bin/pip" ] || "${PYTHON:-python3}" -m venv "$venv"
        "$venv/bin/python" -m pip install --quiet --editable "$checkout$1"
        # After a plain `pip install .`, pytest's cached bytecode keeps this folder, which would hide the checkout.
        rm -rf "$venv"/lib/python*/site-packages/seatrial
        cp "$checkout/pyproject.toml" "$stamp"
    fi
    PATH=$venv/bin:$PATH
}
