"""Runs the pods of docs/deploy/kubernetes.yaml as its Dockerfile's image would, and queries them.

Each has its own network namespace and root folder, with this machine's libraries.
"""

import json
import re
import secrets
import shlex
import shutil
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml
from nearside_bench.network import Machine, machines
from nearside_bench.processes import BenchError, Command, run, running, wait_for

REPOSITORY = Path(__file__).resolve().parents[1]
DEPLOY = REPOSITORY / "docs" / "deploy"
PATH = "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
ROWS = 30_000
QUERY = "SELECT sum(n) FROM (SELECT count(*) AS n FROM t GROUP BY value % 1000)"
POSTGRES_CLIENT = """
import sys, psycopg
with psycopg.connect(sys.argv[1], autocommit=True) as connection:
    for statement in sys.argv[2:]:
        if (cursor := connection.execute(statement)).description:
            print(*(value for row in cursor for value in row))
"""

Yaml = dict[str, Any]


def require(is_true: object, message: str) -> None:
    if not is_true:
        raise BenchError(message)


@dataclass
class Image:
    root: Path
    binary: Path
    user: str = "0:0"
    entrypoint: list[str] = field(default_factory=list)
    ports: list[int] = field(default_factory=list)
    installed: str = ""
    """Where the binary is in it."""

    def build(self) -> None:
        """Follows the Dockerfile, but only resolves what it would install or compile."""
        (self.root / "etc").mkdir(parents=True)
        for name in ("passwd", "group"):
            (self.root / "etc" / name).touch()
        text = (DEPLOY / "Dockerfile").read_text().replace("\\\n", "")
        cargo = tomllib.loads((REPOSITORY / "Cargo.toml").read_text())
        version = cargo["workspace"]["package"]["rust-version"]
        require(
            f"FROM rust:{version}-" in text,
            f"the image is not built with Rust {version}",
        )
        folder = ""
        for instruction, rest in re.findall(r"^([A-Z]+) (.*)", text, re.MULTILINE):
            match instruction, rest.split():
                case "RUN", _:
                    for command in rest.split("&&"):
                        self._run(shlex.split(command))
                case "WORKDIR", [folder]:
                    pass
                case "COPY", ["--from=build", source, target]:
                    require(
                        source == f"{folder}/target/release/nearside",
                        f"no {source} is built",
                    )
                    self.installed = f"{target}nearside"
                case "USER", [user]:
                    self.user = user
                case "EXPOSE", ports:
                    self.ports = list(map(int, ports))
                case "ENTRYPOINT", _:
                    self.entrypoint = json.loads(rest)
                case ("FROM", _) | ("COPY", [".", "."]):
                    pass
                case _:
                    raise BenchError(f"this check cannot follow `{instruction} {rest}`")

    def _run(self, words: list[str]) -> None:
        match words:
            case ["apt-get", "install", *rest]:
                run(["apt-get", "install", "--simulate", *rest])
            case ["cargo", "build", "--release", *rest]:
                tree = run(["cargo", "tree", "--depth=0", *rest], cwd=REPOSITORY)
                require(
                    "nearside-cli " in tree, "the Dockerfile does not build the command"
                )
            case ["useradd", *rest]:
                (self.root / "home").mkdir()
                run(
                    ["useradd", "--prefix", self.root, *rest],
                    env={"PATH": PATH},
                    stderr=subprocess.PIPE,
                )
            case ["apt-get", "update"] | ["rm", *_]:
                pass
            case _:
                raise BenchError(f"this check cannot follow `{shlex.join(words)}`")


@dataclass
class Pod:
    name: str
    template: Yaml
    claims: list[str]

    @property
    def spec(self) -> Yaml:
        return dict(self.template["spec"])

    @property
    def container(self) -> Yaml:
        [container] = self.spec["containers"]
        return dict(container)

    def is_behind(self, service: Yaml) -> bool:
        return bool(
            service["spec"]["selector"].items()
            <= self.template["metadata"]["labels"].items()
        )

    def variables(self, values: dict[str, dict[str, str]]) -> dict[str, str]:
        variables = {"PATH": PATH, "HOME": "/home/nearside"}
        for source in self.container.get("envFrom", []):
            variables |= values[source["secretRef"]["name"]]
        for it in self.container.get("env", []):
            fields = {"metadata.name": self.name}
            variables[it["name"]] = (
                it.get("value") or fields[it["valueFrom"]["fieldRef"]["fieldPath"]]
            )
        return variables

    def command(self, image: Image, work: Path, hosts: str) -> Command:
        """It mounts the pod's volumes, in a namespace of its own, and becomes the image's user."""
        root = Path(shutil.copytree(image.root, work / self.name))
        (root / "etc/hosts").write_text(hosts)
        (root / "etc/host.conf").write_text("multi on\n")
        binary = root / image.installed.lstrip("/")
        binary.parent.mkdir(parents=True)
        binary.touch()
        group = self.spec.get("securityContext", {}).get("fsGroup")
        mounts: dict[str, Command] = {
            "/proc": ["-t", "proc", "proc"],
            "/dev": ["--rbind", "/dev"],
        }
        for folder in (
            "/lib",
            "/lib64",
            "/usr/lib",
            "/etc/ssl/certs",
            "/usr/share/ca-certificates",
        ):
            if Path(folder).exists():
                mounts[folder] = ["--bind", "--read-only", folder]
        volumes = {volume["name"]: volume for volume in self.spec["volumes"]}
        for mount in self.container["volumeMounts"]:
            if mount["name"] in self.claims:
                mode = f"mode=2775,gid={group}" if group else "mode=755"
            elif secret := volumes[mount["name"]].get("secret"):
                mounts[mount["mountPath"]] = [
                    "--bind",
                    "--read-only",
                    work / secret["secretName"],
                ]
                continue
            else:
                mode = "mode=777"
            mounts[mount["mountPath"]] = [
                "-t",
                "tmpfs",
                "-o",
                f"size=256m,{mode}",
                "volume",
            ]

        script: list[Command] = [["mount", "--bind", root, root]]
        if self.container.get("securityContext", {}).get("readOnlyRootFilesystem"):
            script.append(["mount", "-o", "remount,bind,ro", root])
        script.append(["mount", "--bind", "--read-only", image.binary, binary])
        for folder, options in mounts.items():
            (target := root / folder.lstrip("/")).mkdir(parents=True, exist_ok=True)
            script.append(["mount", *options, target])
        user = [f"--userspec={image.user}", f"--groups={group or ''}"]
        start = [
            *self.container.get("command", image.entrypoint),
            *self.container["args"],
        ]
        script.append(
            ["exec", "setpriv", "--no-new-privs", "chroot", *user, root, *start]
        )
        lines = "\n".join(shlex.join(map(str, command)) for command in script)
        return ["unshare", "--mount", "--propagation=private", "sh", "-ec", lines]


def pods_of(objects: list[Yaml]) -> Iterator[Pod]:
    for it in objects:
        if template := it["spec"].get("template"):
            name, labels = it["metadata"]["name"], template["metadata"]["labels"]
            is_selected = (
                it["spec"]["selector"]["matchLabels"].items() <= labels.items()
            )
            require(is_selected, f"{name} does not select its own pods")
            claims = [
                one["metadata"]["name"]
                for one in it["spec"].get("volumeClaimTemplates", [])
            ]
            for number in range(it["spec"].get("replicas", 1)):
                yield Pod(f"{name}-{number}", template, claims)


def make_certificates(folder: Path, names: list[str]) -> None:
    folder.mkdir()
    new = "openssl req -x509 -days 1 -noenc -newkey ec -pkeyopt ec_paramgen_curve:P-256"
    hosts = ",".join(f"DNS:{name}" for name in names)
    leaf = f"-addext basicConstraints=CA:FALSE -addext subjectAltName={hosts}"
    for options in (
        "-subj /CN=authority -keyout ../ca.key -out ca.crt",
        f"-subj /CN=nearside -keyout tls.key -out tls.crt -CA ca.crt -CAkey ../ca.key {leaf}",
    ):
        run(f"{new} {options}".split(), cwd=folder, stderr=subprocess.PIPE)
    # As Kubernetes mounts a secret.
    (folder / "tls.key").chmod(0o644)


def wait_for_port(
    client: Machine, host: str, port: int, process: subprocess.Popen[bytes], log: Path
) -> None:
    probe = client.running(["bash", "-c", f": </dev/tcp/{host}/{port}"])
    wait_for(
        lambda: not subprocess.run(probe, capture_output=True, check=False).returncode,
        process,
        log,
    )


def start_store(
    minio: Path, binary: Path, store: Machine, work: Path, cleanup: ExitStack
) -> dict[str, str]:
    """MinIO, with a table where the manifest expects one. Gives the variables that reach it."""
    (work / "objects/sales").mkdir(parents=True)
    user, password, log = "nearside", secrets.token_hex(16), work / "minio.log"
    own = {"MINIO_ROOT_USER": user, "MINIO_ROOT_PASSWORD": password, "PATH": PATH}
    own |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "HOME": str(work)}
    command = store.running(
        [minio, "server", "--address", f"{store.host}:9000", work / "objects"]
    )
    wait_for_port(
        store,
        store.host,
        9000,
        cleanup.enter_context(running(command, log, env=own)),
        log,
    )
    variables = {
        "AWS_ENDPOINT_URL": f"http://{store.host}:9000",
        "AWS_ACCESS_KEY_ID": user,
        "AWS_SECRET_ACCESS_KEY": password,
        "AWS_REGION": "us-east-1",
    }
    copy = (
        f"COPY (SELECT * FROM range({ROWS}) AS r(value)) TO 's3://sales/lake/t.parquet'"
    )
    run(
        store.running([binary, "--no-cache", "-c", copy]),
        env=variables | {"PATH": PATH},
    )
    return variables


def query(
    binary: Path,
    client: Machine,
    server: Machine,
    service: Yaml,
    token: str,
    work: Path,
) -> str:
    """By both protocols, at the service's name and ports. Gives the query's plan."""
    name, authority = service["metadata"]["name"], work / "nearside-tls/ca.crt"
    ports = {
        it["name"]: it.get("targetPort", it["port"]) for it in service["spec"]["ports"]
    }
    statements = ["SET nearside.min_distributed_bytes = 0", f"EXPLAIN {QUERY}", QUERY]
    (hosts := work / "hosts").write_text(f"{server.host} {name}\n")
    resolving: Command = [
        "unshare",
        "--mount",
        "sh",
        "-ec",
        'mount --bind "$0" /etc/hosts; exec "$@"',
        hosts,
    ]
    flight = f"grpc+tls://{name}:{ports['flight-sql']}"
    postgres = f"host={name} port={ports['postgres']} user=any sslmode=verify-full sslrootcert={authority}"
    clients: list[Command] = [
        [
            binary,
            "--connect",
            flight,
            "--tls-ca",
            authority,
            "--format=csv",
            "-c",
            ";".join(statements),
        ],
        [sys.executable, "-c", POSTGRES_CLIENT, postgres, *statements],
    ]
    for command in clients:
        variables = {"PATH": PATH, "NEARSIDE_TOKEN": token, "PGPASSWORD": token}
        output = run(client.running([*resolving, *command]), env=variables)
        require(output.split()[-1] == str(ROWS), f"a wrong answer: {output}")
    return output


def check(binary: Path, minio: Path, work: Path, cleanup: ExitStack) -> None:
    image = Image(work / "image", binary)
    image.build()
    require(not re.match(r"(0|root)\b", image.user), "the image runs as root")
    objects = list(yaml.safe_load_all((DEPLOY / "kubernetes.yaml").read_text()))
    services = {it["metadata"]["name"]: it for it in objects if it["kind"] == "Service"}
    pods = list(pods_of(objects))
    nodes = cleanup.enter_context(
        machines(["client", "store", *(pod.name for pod in pods)])
    )
    behind = {
        name: [pod for pod in pods if pod.is_behind(it)]
        for name, it in services.items()
    }
    hosts = "".join(
        f"{nodes[pod.name].host} {name}\n" for name in behind for pod in behind[name]
    )

    make_certificates(work / "nearside-tls", list(services))
    token = secrets.token_hex(16)
    secret = start_store(minio, binary, nodes["store"], work, cleanup) | {
        "NEARSIDE_TOKEN": token
    }
    processes, logs = {}, {pod.name: work / f"{pod.name}.log" for pod in pods}
    for pod in pods:
        command = nodes[pod.name].running(pod.command(image, work, hosts))
        started = running(
            command, logs[pod.name], env=pod.variables({"nearside-env": secret})
        )
        processes[pod.name] = cleanup.enter_context(started)
    for name, service in services.items():
        require(behind[name], f"the service {name} selects no pod")
        for pod in behind[name]:
            ports = [
                it.get("targetPort", it["port"]) for it in service["spec"]["ports"]
            ]
            for port in (pod.container["readinessProbe"]["tcpSocket"]["port"], *ports):
                require(port in image.ports, f"the image does not expose port {port}")
                process, log = processes[pod.name], logs[pod.name]
                wait_for_port(nodes["client"], nodes[pod.name].host, port, process, log)

    [server], workers = behind["nearside"], behind["nearside-workers"]
    plan = query(
        binary, nodes["client"], nodes[server.name], services["nearside"], token, work
    )
    require(
        f"tasks={len(workers)}," in plan,
        f"the query does not use every worker:\n{plan}",
    )
    for pod in (server, *workers):
        processes[pod.name].terminate()
        status = processes[pod.name].wait(
            pod.spec.get("terminationGracePeriodSeconds", 30)
        )
        said = logs[pod.name].read_text()
        require(
            status == 0, f"{pod.name} ended with status {status} on SIGTERM:\n{said}"
        )
        require(
            not re.search("warn", said, re.IGNORECASE),
            f"{pod.name} has a warning:\n{said}",
        )
    print(f"{len(pods)} pods ran as {image.user}, and answered by both protocols")


def main() -> None:
    binary, minio = (Path(argument).resolve() for argument in sys.argv[1:])
    try:
        with tempfile.TemporaryDirectory() as work, ExitStack() as cleanup:
            check(binary, minio, Path(work), cleanup)
    except BenchError as error:
        sys.exit(f"docs/deploy: {error}")


if __name__ == "__main__":
    main()
