"""Standard input, SQLite, and a real PostgreSQL and S3 server on loopback."""

import gzip
import io
import os
import shutil
import socket
import sqlite3
import subprocess
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet
import pytest
from support import events_of

from srplr import Recommender
from srplr.errors import DataError, SettingsError
from srplr.ingest.reader import read_log
from srplr.ingest.updating import take_in
from srplr.settings import Reading

PASSWORD = "hunter2-s3cret"
T = 1_700_000_000
FIRST, LATER = (
    f"user,item,time\n007,x,{T + 1}\n007,y,{T}\n7,x,{T}\n",
    f"user,item,time\n7,z,{T + 2}\n",
)
WHOLE = {"007": ["y", "x"], "7": ["x", "z"]}


def require(found, what):
    if not found:
        message = f"needs {what}, which .ci/run installs"
        pytest.fail(message) if os.environ.get("CI") else pytest.skip(message)
    return found


@contextmanager
def serving(command, is_ready, **options):
    with subprocess.Popen(command, stderr=subprocess.DEVNULL, **options) as server:
        try:
            while not is_ready():
                assert server.poll() is None
                time.sleep(0.05)
            yield
        finally:
            server.terminate()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def assert_whole_and_without_password(folder, *outputs):
    model = Recommender.load(folder)
    assert events_of(model.state.log) == WHOLE
    assert [model.state.log.catalogue.title(c) for c in model.state.log.items.codes("xz")] == [
        "Tea",
        "Jam",
    ]
    assert all(PASSWORD.encode() not in path.read_bytes() for path in folder.iterdir())
    assert [status for status, *_ in outputs] == [0] * len(outputs)
    assert PASSWORD not in repr(outputs)


@pytest.fixture(scope="module")
def postgresql():
    installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    initdb = require(shutil.which("initdb") or next(iter(installed), None), "PostgreSQL")
    programs, port = Path(initdb).resolve().parent, free_port()
    with tempfile.TemporaryDirectory() as folder:
        options = {"cwd": folder}
        if os.geteuid() == 0:  # it refuses to run as root
            shutil.chown(folder, "nobody")
            options["user"] = "nobody"
        Path(folder, "password").write_text(PASSWORD)
        setup = [initdb, "-D", "data", "-U", "shop", "-A", "scram-sha-256", "--pwfile=password"]
        subprocess.run(
            [*setup, "--no-sync", "-E", "UTF8"], check=True, capture_output=True, **options
        )
        command = [programs / "postgres", "-D", "data", "-h", "127.0.0.1", f"-p{port}", "-k", ""]
        ready = [programs / "pg_isready", "-q", "-h", "127.0.0.1", f"-p{port}"]
        with serving(command, lambda: not subprocess.run(ready).returncode, **options):
            address = f"postgresql://shop:{PASSWORD}@127.0.0.1:{port}/postgres"
            tables = f"""
                CREATE TYPE action AS ENUM ('view', 'buy');
                CREATE TABLE events (user_id text, sku text, created_at timestamptz, action action);
                INSERT INTO events VALUES ('007', 'x', to_timestamp({T + 1}), 'buy'),
                    ('007', 'y', to_timestamp({T}), 'view'), ('7', 'x', to_timestamp({T}), 'view'),
                    ('7', 'z', to_timestamp({T + 2}), 'view');
                CREATE TABLE products (id text, name text, price numeric(8, 2), tags text[]);
                INSERT INTO products
                    VALUES ('x', 'Tea', 3.5, '{{hot,green}}'), ('z', 'Jam', 2, NULL)"""
            subprocess.run([programs / "psql", "-qX", address, "-c", tables], check=True)
            yield address


@pytest.fixture(scope="module")
def bucket(tmp_path_factory):
    """The folder of the bucket `shop`, and the port that serves it."""
    rclone = shutil.which("rclone")
    usage = rclone and subprocess.run([rclone, "serve", "--help"], capture_output=True).stdout
    require(b" s3 " in (usage or b""), "rclone 1.65 or later as an S3 server")
    root, port = tmp_path_factory.mktemp("s3"), free_port()
    (root / "shop" / "events").mkdir(parents=True)
    command = [rclone, "serve", "s3", root, f"--addr=127.0.0.1:{port}", "--config="]
    command += [f"--auth-key=reader,{PASSWORD}", "--dir-cache-time=0", "--poll-interval=0"]

    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with serving(command, listening):
        yield root / "shop", port


@pytest.fixture
def s3(bucket, monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_") or "PROXY" in name.upper()]:
        monkeypatch.delenv(name)
    for name, value in {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{bucket[1]}",
        "AWS_REGION": "us-east-1",
        "AWS_ACCESS_KEY_ID": "reader",
        "AWS_SECRET_ACCESS_KEY": PASSWORD,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }.items():
        monkeypatch.setenv(name, value)
    return bucket[0]


def test_standard_input(cli, tmp_path, monkeypatch):
    def piped(data, *words):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(data)))
        return cli(*words)

    assert_whole_and_without_password(
        tmp_path,
        piped(gzip.compress(FIRST.encode()), "fit", "-", "--model", "popular", "--out", tmp_path),
        piped(LATER.encode(), "update", tmp_path, "-"),
        piped(b"item,title\nx,Tea\nz,Jam\n", "update", tmp_path, "--items", "-"),
    )
    assert "Standard input is empty" in piped(b"", "update", tmp_path, "-")[2]


def test_sqlite(cli, tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as db, db:
        db.executescript(f"""CREATE TABLE events (user, item, time); CREATE TABLE items (id, name);
            INSERT INTO events VALUES (7, 'x', {T}), ('007', 'x', {T + 1}), ('007', 'y', {T}),
                (7, 'z', {T + 2});
            INSERT INTO items VALUES ('x', 'Tea'), ('z', 'Jam')""")
    address, model = f"sqlite:///{tmp_path / 'shop.db'}", tmp_path / "model"
    sql = "SELECT * FROM events"
    assert_whole_and_without_password(
        model,
        cli("fit", address, "--sql", f"{sql} LIMIT 3", "--model", "popular", "--out", model),
        cli("update", model, address, "--sql", sql, "--items-sql", "SELECT * FROM items"),
    )
    with pytest.raises(DataError, match="readonly"):
        read_log(address, Reading(sql="DELETE FROM events RETURNING *"))
    with pytest.raises(DataError, match="Cannot query"):
        read_log(f"sqlite:///{tmp_path / 'missing.db'}", Reading(sql=sql))
    with pytest.raises(SettingsError, match="--sql"):
        read_log(address)
    assert not (tmp_path / "missing.db").exists()


def test_an_update_takes_events_from_a_file_and_items_from_a_database(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as db, db:
        db.executescript("CREATE TABLE items (id, name); INSERT INTO items VALUES ('y', 'Jam')")
    (first := tmp_path / "first.csv").write_text(f"user,item,time\na,x,{T}\n")
    (later := tmp_path / "later.csv").write_text(f"user,item,time\na,y,{T + 1}\n")
    address, sql = f"sqlite:///{tmp_path / 'shop.db'}", "SELECT * FROM items"
    log, is_new, _ = take_in(read_log(first), later, address, items_sql=sql)
    assert is_new.tolist() == [False, True]
    assert log.catalogue.title(log.items.code("y")) == "Jam"


def test_postgresql(postgresql, cli, tmp_path):
    sql, items = "SELECT * FROM events", "SELECT * FROM products WHERE id = "
    first = ["--sql", f"{sql} WHERE sku != 'z'", "--items-sql", items + "'x'"]
    assert_whole_and_without_password(
        tmp_path,
        cli("fit", postgresql, *first, "--model", "popular", "--out", tmp_path),
        cli("update", tmp_path, postgresql, "--sql", sql + ";"),
        cli("update", tmp_path, postgresql, "--sql", sql + " WHERE false"),
        cli("update", tmp_path, "--items", postgresql, "--items-sql", items + "'z'"),
    )
    log = Recommender.load(tmp_path).state.log
    found = [log.catalogue.value(name, log.items.code("x")) for name in ("price", "tags")]
    assert (found, log.type_names) == ([3.5, ["hot", "green"]], ("", "buy", "view"))
    uuid = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
    sql = f"SELECT '{uuid}'::uuid AS user_id, 9007199254740993::numeric AS sku, now()::date AS day"
    assert events_of(read_log(postgresql, Reading(sql=sql))) == {uuid: ["9007199254740993"]}


def test_postgresql_is_only_read_and_no_message_has_its_password(postgresql, cli):
    wrong, elsewhere = (
        postgresql.replace("shop:", "nobody:"),
        postgresql.replace(f":{PASSWORD}", ""),
    )
    for address, sql, cause in (
        (wrong, "SELECT 1", "authentication failed"),
        (postgresql.replace(PASSWORD, PASSWORD + "%zz"), "SELECT 1", "Cannot query"),
        (f"{elsewhere}?password={PASSWORD}", "SELECT nothing", "does not exist"),
        (postgresql, "SELECT 'a' AS who, 'x' AS what", "--user-column who"),
        (postgresql, "DELETE FROM events RETURNING *", "read-only"),
    ):
        status, _, errors = cli("inspect", address, "--sql", sql)
        assert (status, cause in errors, PASSWORD in errors) == (1, True, False), errors
        with pytest.raises(DataError) as refusal:
            read_log(address, Reading(sql=sql))
        assert PASSWORD not in str(refusal.value)


def test_s3(s3, cli, tmp_path, monkeypatch):
    (s3 / "events" / "day1.csv.gz").write_bytes(gzip.compress(FIRST.encode()))
    items = pa.table({"item": ["x", "z"], "title": ["Tea", "Jam"]})
    pyarrow.parquet.write_table(items, s3 / "items.parquet")
    fitted = cli("fit", "s3://shop/events/day1.csv.gz", "--model", "popular", "--out", tmp_path)
    (s3 / "events" / "day2.csv").write_text(LATER)
    assert events_of(read_log("s3://shop/events/day*")) == WHOLE
    assert "Cannot read s3://shop/nothing" in cli("update", tmp_path, "s3://shop/nothing")[2]

    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    assert cli("update", tmp_path, "s3://shop/events/")[0] == 1
    keyed = f"s3://reader:{PASSWORD}@shop"
    assert PASSWORD not in cli("update", tmp_path, f"{keyed}/nothing")[2]
    updated = cli("update", tmp_path, f"{keyed}/events/", "--items", f"{keyed}/items.parquet")
    assert_whole_and_without_password(tmp_path, fitted, updated)


def test_reading_writes_no_copy_of_the_log(tmp_path, monkeypatch):
    (tmp_path / "a.csv").write_text(FIRST)
    (tmp_path / "b.jsonl").write_text(f'{{"user": 7, "item": "z", "time": {T + 2}}}')
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "absent"))
    assert events_of(read_log(tmp_path)) == WHOLE
