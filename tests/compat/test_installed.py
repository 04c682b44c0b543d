"""The package as users install it, away from the checkout."""

import shutil
import site
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

from tests.helpers.needs import CHECKOUT, need_programs
from tests.helpers.running import Outcome, environment


def shell(*command, check=True):
    clean = {name: value for name, value in environment().items() if name != "PYTHONPATH"}
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, env=clean)
    assert not (check and done.returncode), done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as one commit, so that uncommitted changes are tested too."""
    need_programs("git")
    folder = tmp_path_factory.mktemp("repository")
    git = ("git", f"--git-dir={folder}", f"--work-tree={CHECKOUT}", "-c", "user.name=t", "-c", "user.email=t@t.invalid")
    shell("git", "init", "--quiet", "--bare", folder)
    shell(*git, "add", "--all", CHECKOUT)
    shell(*git, "commit", "--quiet", "--message", "tree")
    return f"git+file://{folder}"


@pytest.fixture(scope="module", params=["wheel", pytest.param("git URL", marks=pytest.mark.slow)])
def installed(request, repository, tmp_path_factory):
    """Runs Python in a new virtual environment, which reuses our dependencies so that no network is needed."""
    folder = tmp_path_factory.mktemp("installed")
    pip, options = (sys.executable, "-m", "pip"), ("--no-deps", "--no-build-isolation", "--no-index")
    venv.create(folder / "venv")
    library = Path(sysconfig.get_path("purelib", vars={"base": folder / "venv"}))
    source = repository
    if request.param == "wheel":
        shell(*pip, "wheel", *options, "--wheel-dir", folder, repository)
        source = next(folder.glob("*.whl"))
        assert {name.split("/")[0].split("-")[0] for name in zipfile.ZipFile(source).namelist()} == {"seatrial"}
    shell(*pip, "install", *options, "--target", library, source)
    (library / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    python = folder / "venv/bin/python"
    return lambda *arguments, **options: shell(python, *arguments, **options)


def test_it_validates_this_machine_from_a_site_folder(installed, monkeypatch):
    assert f"{CHECKOUT}/" not in installed("-c", "import seatrial.parsers as p; print(p.__file__)").stdout
    installed("-m", "seatrial", "init", "site")
    monkeypatch.chdir("site")
    done = installed("-m", "pytest", "-m", "host", "--output", "out", check=False)
    outcome = Outcome(done, Path("out/records.ndjson"))
    assert len(outcome.results) >= 80
    assert "internal error" not in done.stdout
    assert Path("out/report.html").exists()
    assert "simulated" in installed("-m", "seatrial", "demo", check=False).stdout.lower()


def test_pytest_does_not_rewrite_our_modules(installed, monkeypatch):
    installed("-m", "seatrial", "init", "site")
    monkeypatch.chdir("site")
    with open("conftest.py", "a") as conftest:
        conftest.write("import seatrial.parsers.df as df\nprint('loaded by', type(df.__loader__).__name__)\n")
    assert "loaded by SourceFileLoader" in installed("-m", "pytest", "--version", "--version", "-s").stdout


def test_the_scripts_clear_what_a_plain_install_left_in_their_environment():
    for name in ("pyproject.toml", "scripts/environment.sh"):
        Path(name).parent.mkdir(exist_ok=True)
        shutil.copy(CHECKOUT / name, name)
    (left := Path(".venv/lib/python3.11/site-packages/seatrial/__pycache__")).mkdir(parents=True)
    Path(".venv/bin").mkdir()
    for name in ("pip", "python"):
        Path(".venv/bin", name).symlink_to(shutil.which("true"))
    shell("sh", "-c", '. scripts/environment.sh; set_up ""', "scripts/validate")
    assert not left.parent.exists()


def test_an_unrelated_projects_pytest_run_is_unchanged(installed):
    Path("test_other.py").write_text(
        "import sys\n"
        "def test_it(request):\n"
        "    loaded = {name.removeprefix('seatrial.') for name in sys.modules if name.startswith('seatrial.')}\n"
        "    assert loaded <= {'pytest_entry', 'core', 'core.site', 'core.version'}\n"
    )
    assert "1 passed" in installed("-m", "pytest", "-p", "no:cacheprovider").stdout
    assert "--ndjson" not in installed("-m", "pytest", "--help").stdout
    assert not Path("seatrial-runs").exists()
