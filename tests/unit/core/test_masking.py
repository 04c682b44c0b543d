"""Secrets are masked in all their spellings, and nothing else is."""

import json
import shlex
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial.core import long_text, secret_rules
from seatrial.core.masking import LineMasker, Masker, mask, mask_arguments, mask_message
from seatrial.parsers import mounts
from tests.helpers import running
from tests.helpers.needs import CHECKOUT

#: Each secret is written between « and ».
SPELLINGS = r"""
git clone https://«s3kr1t»@github.com/a/b.git@main
redis://«:s3kr1t»@cache:6379/0
postgres://«me:p@ss/w#rd»@db/x and mail me@example.com
https://«me:a/b+c»@host/x?y=1
https://«me@corp.example:s3kr1t»@proxy:3128
{"proxy":"http://«me:s3kr1t»@proxy:3128","by":"me@example.com"}
args: {'api_key': ['«s3kr1t»', '«other»'], 'port': 8000}
Namespace(api_key=['«s3kr1t»'], hf_token='«s3kr1t»', max_tokens=512, tokenizer=None)
auth=('«me»', '«s3kr1t»') password=SecretStr('«s3kr1t»')
HF_TOKEN:   «s3kr1t»
HF_TOKEN	=	«s3kr1t»
NGC_KEY=«s3kr1t» MYSQL_PWD=«s3kr1t» PGPASSWORD=«123» DB_PASS=«a,b;c&d» HF_TOKEN_2=«x» GH_PAT=«s3kr1t» PWD=/home/me
docker run -e "DB_PASSWORD=«two words»" -e 'X=1' img
export AWS_SECRET_ACCESS_KEY="«/s3kr1t x\" y»"; echo done
PASSWORD='«it'"'"'s»' run
os.environ["WANDB_API_KEY"] = "«s3kr1t»"
{"auths": {"nvcr.io": {"auth": "«JG9hdXRodG9rZW46eA==»", "identitytoken": "«s3kr1t»"}}}
{"log":"{\"clientSecret\": \"«s3kr1t»\", \"n\": 1}"}
password: «correct horse battery» # mine
    client-key-data: «LS0tLS1CRUdJTg»
key = «AQBSdFhYAAAAABAAbbbbccccddddeeeeffff1w==»
Server=db;Uid=me;Pwd=«s3kr1t»;Database=x
AccountName=a;AccountKey=«abc+/==»;EndpointSuffix=x
//nas/share /mnt cifs username=me,password=«s3,,kr1t»,noauto,vers=3.0 0 0
//nas/share /mnt cifs pass=«s3kr1t»,_netdev 0 0
mon:/ /ceph ceph name=me,secret=«AQBSdFhY==»,noatime 0 0
//npm.example/:_authToken=«s3kr1t»
curl -fsSL -u «me:s3kr1t» https://host -o x
curl -su«me:s3kr1t» --proxy-user '«me:two words»' x | sort -u -k1
curl -H "Authorization: Basic «bWU6cHc=»" -H 'X-Api-Key: «s3kr1t»' x
{'Authorization': 'Bearer «s3kr1t»'}
Cookie: «session=abc; other=def»
docker login nvcr.io -u me -p «s3kr1t» && docker run -p 80:80 img
podman login \⏎  -u me \⏎  -p «s3kr1t» quay.io⏎ssh -p 22 x
Command '['docker', 'login', '-p', '«s3kr1t»', 'nvcr.io']' returned 1
Command '['vllm', '--api-key', '«s3kr1t»', '--port', '1']' returned 1
echo «s3kr1t» | docker login -u me --password-stdin
echo '«s3kr1t»' | sudo -S true
sshpass -p «s3kr1t» ssh -p 22 host
sshpass -p'«two words»' scp a b
mysql -h db -P 3306 -p«s3kr1t» app
ipmitool -I lanplus -H bmc -U ADMIN -P «s3kr1t» sel list
redis-cli -h cache -a «s3kr1t» ping
smbclient //nas/x -U me%«s3kr1t»
wandb login «0123456789abcdef0123456789abcdef01234567»
aws configure set aws_secret_access_key «s3kr1t»
openssl rsa -passin pass:«s3kr1t» -in k
vllm serve --api-key \⏎  «s3kr1t» --max-tokens 8
ENV HF_TOKEN «s3kr1t»
machine host login me password «s3kr1t»
- name: HF_TOKEN⏎  value: «s3kr1t»⏎- name: PORT⏎  value: 80
[{"name": "NGC_API_KEY", "value": "«s3kr1t»"}]
api_key:⏎  - «s3kr1t»⏎port: 1
{"api_key": [⏎  "«s3kr1t»"⏎]}
<password>«s3kr1t»</password>
https://b.s3.example/m?X-Amz-Credential=«AK%2F2026»&X-Amz-Expires=60&X-Amz-Signature=«0a1b2c3d» 403
https://a.blob.example/c?sv=2024&sig=«ab%2Bcd%3D»&se=2027
https://cdn.example/m?Expires=1&Signature=«ab~cd_ef»&Key-Pair-Id=K1
GET /v1/models?access_token=«s3kr1t»&n=1 HTTP/1.1
https://hooks.slack.com/services/«T0/B0/s3kr1t»
got «hf_abcdefghijklmnopqrstuvwx», «nvapi-abcdefghijklmnop_q» and «ghp_abcdefghijklmnopqrstuvwx»
«-----BEGIN OPENSSH PRIVATE KEY-----⏎b3BlbnNz⏎-----END OPENSSH PRIVATE KEY-----»⏎next
«-----BEGIN RSA PRIVATE KEY-----⏎b3BlbnNz»⏎NVRM: Xid (PCI:0000:3b:00): 79, a torn key hides nothing
PASSWORD_DB=«s3kr1t» API_KEY_OPENAI=«s3kr1t» NGCKEY=«s3kr1t» PASSWORD=«=s3kr1t»
Using API key: «s3kr1t» now
AWS Secret Access Key [None]: «s3kr1t»
Authorization: Digest «username="me", response="s3kr1t"»
[('api_key', '«s3kr1t»'), ('port', '1')] keys={'a'} api_key={'«s3kr1t»'}
vllm serve --api-key «s3kr1t» «s3kr1t-second» --port 1
curl -b '«session=s3kr1t»' --oauth2-bearer «s3kr1t» -b jar x
docker --config /x login --password-stdin <<< «s3kr1t»
https_proxy=me:«s3kr1t»@proxy:3128 netroot=iscsi:me:«s3kr1t»@192.0.2.1::3260::iqn
//nas/x /mnt cifs user=me%«s3kr1t»,vers=3 0 0
next=%2Flogin%3Fpassword%3D«s3kr1t»%26a%3D1
İİ Ünïcode TOKEN=«pässwörd» after
"""
ORDINARY = r"""
max_tokens=512 tokenizer=meta/llama --max-tokens 8 --tokenizer x --tokenizer-mode auto num_tokens: 7
eos_token='</s>' pad_token=<pad> bos_token_id=1 time_per_output_token=0.02 TOKENIZERS_PARALLELISM=false
Time to first token: 12.5ms, tokens/s: 40
HF_TOKEN=$HF_TOKEN api_key=None password=${PW} use_auth_token=True --api-key {api_key} token='' PASSWORD= next
HF_TOKEN_PATH=/x password_file=/x credentials=/etc/smb.cred SSH_KEY=~/.ssh/id PWD=/work OLDPWD=/
failed to fetch oauth token: unexpected status: 401 Unauthorized
WARNING! Using --password via the CLI is insecure. Use --password-stdin.
sudo: a password is required; ops ALL=(ALL) NOPASSWD: ALL; Permission denied (publickey,password).
cat: /etc/passwd: Input/output error
sd 0:0:0:0: [sda] tag#1 Sense Key : Medium Error [current]
Loaded X.509 cert 'Build time autogenerated kernel key: 8a6c1f0e9b7d4c2a8a6c1f0e9b7d4c2a8a6c1f0e'
P_Key: 0xffff M_Key=0x0000000000000000 rkey=0x1fff NCCL_IB_PKEY=1 RKey 0x1825e7 sort_key=name key=value
Result : Pass: all; iommu.passthrough=1 bypass=1 first_pass=3
{"pass": 3, "token": 17, "auth": {"mode": "x"}, "secrets": [], "api_key": null}
ssh://ops@node01:22 docker://ubuntu:22.04@sha256:0a1b git@github.com:a/b https://host:8443/@me http://[::1]:80/a@b
/etc/fstab:10.0.0.1@o2ib:10.0.0.2@o2ib:/fs /lustre lustre defaults 0 0
docker run -u 1000:1000 -p 8000:8000 img; mkdir -p x; sshpass -e ssh -p 22 host; mysql -p app
PasswordAuthentication=no --password-stdin secret_name=hf TOKEN_LIMIT=8192 if token == other: auth::Client
hf_hub_download_with_retries task-sk-learn-and-other-things disk-0123456789abcdef0
"""


@pytest.mark.parametrize("marked", SPELLINGS.strip().split("\n"))
def test_exactly_the_secret_is_masked(marked):
    pieces = marked.replace("⏎", "\n").replace("»", "«").split("«")
    masked = "***".join(pieces[::2])
    assert mask("".join(pieces)) == masked
    assert mask(f"before\n{''.join(pieces)}\nafter it") == f"before\n{masked}\nafter it"
    assert mask(masked) == masked


@pytest.mark.parametrize("text", ORDINARY.strip().split("\n"))
def test_ordinary_text_stays(text):
    assert mask(text) == text


def test_no_golden_output_of_a_tool_is_changed():
    files = [path for path in (CHECKOUT / "fixtures/golden").rglob("*") if path.is_file()]
    texts = {path.name: path.read_text(errors="replace") for path in files}
    assert texts and [name for name, text in texts.items() if mask(text) != text] == []


def test_a_mounts_options_outlive_its_password():
    listing = "/proc/self/mountinfo:1 0 8:1 / / rw - ext4 /dev/sda rw\n/etc/fstab://nas/x /mnt cifs {},nofail 0 0\n"
    text = listing.format("password=s3kr1t,noauto") + "/proc/sys/kernel/ostype:Linux\n"
    assert mounts.parse(mask(text)).fstab["/mnt"].options == {"password=***", "noauto", "nofail"}


@given(st.text(min_size=1), st.sampled_from(["password", "HF_TOKEN", "auth", "apiKey"]))
def test_json_stays_json(secret, name):
    masked = json.loads(mask(json.dumps({name: f"s3kr1t{secret}", "next": "kept"})))
    assert masked == {name: "***", "next": "kept"}


@pytest.mark.parametrize(
    "command",
    ["docker login -p {} x", "sshpass -p {} ssh x", "curl -u {} x", "serve --api-key {} x", "env DB_PASSWORD={} x"],
)
def test_one_argument_can_make_the_next_a_secret(command):
    words = [word.format("s3kr1t, 'with' m0re") for word in command.split()]
    for masked in (mask_arguments(words), Masker().value({"command": words})["command"]):
        assert masked == [word.format("***") for word in command.split()]
    assert shlex.split(mask(shlex.join(words))) == [word.format("***") for word in command.split()]


def test_a_long_text_is_masked_as_a_short_one_wherever_its_blocks_end(monkeypatch):
    text = SPELLINGS.replace("⏎", "\n").replace("«", "").replace("»", "")
    monkeypatch.setattr(secret_rules, "_SHORT_CHARACTERS", len(text))
    as_short = mask_message(text)
    monkeypatch.setattr(secret_rules, "_SHORT_CHARACTERS", 0)
    monkeypatch.setattr(long_text, "_BLOCK_CHARACTERS", 1)
    assert mask_message(text) == as_short
    assert "s3kr1t" not in as_short


def test_a_bare_address_loses_its_password_in_messages():
    assert mask_message("no host 'ops:pw/x@y@node1', or ops@node2") == "no host 'ops:***@node1', or ops@node2"


def test_a_known_value_is_masked_unless_a_tool_may_mean_it_otherwise(monkeypatch):
    monkeypatch.setenv("BMC_PASSWORD", "nvidia")
    monkeypatch.setenv("NGC_KEY", "b64x7Qw9zzTop")
    assert Masker().text("nvidia b64x7Qw9zzTop") == "*** ***"
    assert Masker(for_replay=True).text("nvidia b64x7Qw9zzTop") == "nvidia ***"


@pytest.mark.parametrize("piece", ["key=", "token=/etc/", "curl -u ", "--key ", "docker login ", "key='", "key=['a',"])
def test_no_part_of_a_line_is_read_again_for_each_label_on_it(piece):
    """Counts the characters that values are matched over, which is where a quadratic scan would show."""
    read = 0

    def count(frame, event, end):
        nonlocal read
        if event == "return" and frame.f_code is secret_rules._end_of.__code__:
            read += end - frame.f_locals["at"]

    sys.setprofile(count)
    try:
        mask(text := piece * 2000)
    finally:
        sys.setprofile(None)
    assert read < 10 * len(text)


def test_a_line_of_a_live_log_is_read_with_the_lines_before_it():
    log = ["docker login \\", "  -u me \\", "  -p s3kr1t x", "- name: HF_TOKEN", "  value: s3kr1t", "ssh -p 22 x"]
    assert list(map(LineMasker().line, log)) == [line.replace("s3kr1t", "***") for line in log]


def test_no_secret_reaches_a_captures_records():
    marked = SPELLINGS.replace("⏎", "\n")
    Path("log").write_text(marked.replace("«", "").replace("»", "").replace("s3kr1t", "s3k"))  # Too short to be learnt.
    command = ("sh", "-c", "cat log; exit 1", "sshpass", "-p", "s3k", "ops:s3k/x@n1")
    done = running.seatrial("capture", "-o", "launch.ndjson", "--cleanup", "true -H 'X-Api-Key: s3k'", *command)
    assert (done.returncode, "s3k" in done.stderr) == (1, False)
    assert [record for record in running.valid_records("launch.ndjson") if "s3k" in str(record)] == []


def test_a_colour_between_a_label_and_its_value_hides_nothing():
    assert "s3kr1t" not in mask("\x1b[1mHF_TOKEN\x1b[0m=\x1b[32ms3kr1t\x1b[0m")


def test_a_run_keeps_no_secret_that_a_host_prints_or_a_user_gives():
    Path("conftest.py").write_text("SEATRIAL_SITE = True\n")
    Path("fstab").write_text("//nas/x /mnt cifs user=me,password=s3kr1t,noauto 0 0\n")
    Path("test_site.py").write_text(
        "from seatrial import probe\n"
        f"probe('site_fstab', 'cat {Path.cwd()}/fstab; cat {Path.cwd()}/fstab >&2')\n"
        "def test_probed(site_fstab):\n    assert 'noauto' not in site_fstab.stdout, site_fstab.stdout\n"
        f"def test_live(host):\n    assert False, host.file('{Path.cwd()}/fstab').content_string\n"
    )
    settings = ("--load", "nccl_env={HF_TOKEN: s3kr1t}", "--ssh-extra-args", "-o 'ProxyCommand=sshpass -p s3kr1t x'")
    done = running.seatrial("run", "--hosts", "local://", "-k", "site.", *settings, "-o", "out")
    assert (done.returncode, done.stdout.count("password=***,noauto") > 1) == (1, True), done.stdout + done.stderr
    texts = {path.name: path.read_text() for path in Path("out").rglob("*.*")} | {"terminal": done.stdout}
    assert [name for name, text in texts.items() if "s3kr1t" in text] == []


@pytest.mark.parametrize(
    "text",
    [
        "docker run -e HF_TOKEN=SEKRIT img",
        'export AWS_SECRET_ACCESS_KEY="SEKRIT x"',
        '{"password": "SEKRIT"}',
        "vllm --api-key SEKRIT --port 1",
        "Authorization: Bearer SEKRIT",
        "https://me:SEKRIT@host/x",
        "BOOT_IMAGE=/vmlinuz rd.iscsi.password=SEKRIT quiet",
        "got hf_SEKRITaaaaaaaaaaaaaaaa from somewhere",
        "-----BEGIN OPENSSH PRIVATE KEY-----\nSEKRIT\n",
        "b3BlbnNzaC1rZXktdjEAAAAABG5vbmUAAAAEbm9uZQAAAAAAAAABAAAAMwSEKRITc2gtZW",
    ],
)
def test_secrets_are_masked(text):
    assert "SEKRIT" not in Masker().text(text)


@pytest.mark.parametrize(
    "text", ["--max-tokens 8 max_tokens=8 tokenizer=x", "Result : Pass: all", "iommu.passthrough=1", "3f" * 32]
)
def test_other_text_is_left_alone(text):
    assert Masker().text(text) == text
