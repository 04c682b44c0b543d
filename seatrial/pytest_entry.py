"""The `pytest11` entry point. Outside a site folder it does nothing, so other projects never see our options."""

from __future__ import annotations

from pathlib import Path

import pytest

from seatrial.core.site import site_root


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config, parser: pytest.Parser, args: list[str]) -> None:
    here, known = early_config.invocation_params.dir, early_config.known_args_namespace

    def site_of(paths: list[str]) -> Path | None:
        return next(filter(None, (site_root(Path(here, path.partition("::")[0]).resolve()) for path in paths)), None)

    if not site_of([".", *known.file_or_dir]):
        return
    # pytest would rewrite the asserts of every module in our wheel: on each run, where it cannot cache the result.
    getattr(early_config.pluginmanager.rewrite_hook, "_must_rewrite", set()).discard("seatrial")
    from seatrial.plugin.internals import set_root
    from seatrial.plugin.options import add_options

    add_options(parser, args)
    # Until now pytest has taken the values of our options for paths.
    known.file_or_dir = parser.parse_known_args(args).file_or_dir
    if site := site_of(known.file_or_dir or ["."]):
        if not (known.rootdir or known.inifilename):
            # It chose its root by them too, and keeps what --lf needs there.
            set_root(early_config, site)
        early_config.pluginmanager.import_plugin("seatrial.plugin.collection")
        early_config.pluginmanager.import_plugin("seatrial.plugin.hooks")
