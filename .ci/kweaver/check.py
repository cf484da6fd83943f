#!/usr/bin/env python3
"""Checks the KWeaver suite with the `kweaver` on PATH, against a stand-in platform and a MariaDB on loopback."""

import argparse
import copy
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from expected import FAULTS, KNOWN_BUGS, MODULES, RUNNABLE
from standin import Platform, mariadb, residents, serve
from standin.login import CLIENT_ID
from standin.state import Json

ROOT = Path(__file__).resolve().parents[2]
# The faults that are tried without --thorough: those that cost the fewest commands.
QUICK_FAULTS = ["drops_updates", "forgets", "ignores_filters", "leaks_prompts", "issues_dead_tokens"]


class Unmet(Exception):
    """An expectation that didn't hold."""


def require(holds: object, problem: str) -> None:
    if not holds:
        raise Unmet(problem)


@dataclass
class Run:
    exit: int
    cases: dict[str, Json]
    folder: Path

    def named(self, *statuses: str) -> set[str]:
        return {name for name, case in self.cases.items() if case["status"] in statuses}

    def by_module(self, names: Iterable[str]) -> dict[str, int]:
        return dict(Counter(self.cases[name]["name"].split("::")[1] for name in names))

    def require_none(self, names: Iterable[str], problem: str) -> None:
        lines = [f"\n    {name}: {self.cases[name]['status']}: {self.cases[name]['reason']}" for name in sorted(names)]
        require(not lines, problem + "".join(lines))

    def __str__(self) -> str:
        counts = Counter(case["status"] for case in self.cases.values())
        return ", ".join(f"{count} {status}" for status, count in sorted(counts.items()))


@dataclass
class Bench:
    assize: Path
    scratch: Path
    database: mariadb.MariaDb
    cli_version: str

    def run(self, env: dict[str, str], *flags: str) -> Run:
        """In a copy of the suite and an empty home, so that no setting of the user's can point it elsewhere."""
        root = Path(tempfile.mkdtemp(dir=self.scratch))
        for part in ["cases/kweaver", "fixtures/kweaver"]:
            shutil.copytree(ROOT / part, root / part)
        (root / "home").mkdir()
        env = {"PATH": os.environ["PATH"], "HOME": str(root / "home"), "LANG": "C.UTF-8", **env}
        command = [str(self.assize), "run", "--root", str(root), *flags]
        ended = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
        (root / "console.txt").write_text(ended.stdout + ended.stderr)
        require(ended.returncode in (0, 1), f"assize exited with {ended.returncode}:\n{ended.stderr}")
        folder = next((root / "results/runs").iterdir())
        cases = map(json.loads, (folder / "cases.jsonl").read_text().splitlines())
        return Run(ended.returncode, {case["name"].split("::")[-1]: case for case in cases}, folder)

    def platform(self, *faults: str, buggy: bool = True) -> Platform:
        platform = Platform(self.database, frozenset(faults), buggy)
        residents.move_in(platform)
        return platform

    def against(self, platform: Platform, *flags: str, **settings: str) -> Run:
        secrets = {
            "KWEAVER_TOKEN": min(platform.access_tokens),
            "KWEAVER_TEST_REFRESH_TOKEN": min(platform.refresh_tokens),
            "KWEAVER_TEST_CLIENT_SECRET": platform.client_secret,
            "KWEAVER_TEST_DB_PASS": self.database.password,
        }
        with serve(platform) as url:
            env = {
                "EVAL_RUN_DESTRUCTIVE": "1",
                "KWEAVER_BASE_URL": url,
                "KWEAVER_TEST_CLIENT_ID": CLIENT_ID,
                "KWEAVER_TEST_DB_HOST": "127.0.0.1",
                "KWEAVER_TEST_DB_PORT": str(self.database.port),
                "KWEAVER_TEST_DB_USER": mariadb.USER,
                "KWEAVER_TEST_CHAT_GAP": "1s",
                "KWEAVER_TEST_VEGA_DATA": "1",
            }
            run = self.run(env | secrets | settings, *flags)
        hidden = {*secrets.values(), *platform.access_tokens, *platform.refresh_tokens}
        for file in [run.folder.parents[2] / "console.txt", *run.folder.rglob("*.*")]:
            require(not any(secret in file.read_text() for secret in hidden), f"{file.name} shows a secret")
        return run


def unconfigured(bench: Bench) -> str:
    for lacking, cause in [({"KWEAVER_BASE_URL": ""}, "KWEAVER_BASE_URL"), ({"PATH": str(bench.scratch)}, "kweaver")]:
        run = bench.against(bench.platform(), **lacking)
        require(run.by_module(run.cases) == MODULES, f"the modules hold {run.by_module(run.cases)}")
        explained = {name for name in run.named("skipped") if cause in run.cases[name]["reason"]}
        run.require_none(run.cases.keys() - explained, f"not skipped for want of {cause}:")
    marked = {name for name, case in run.cases.items() if "known_bug" in str(case["markers"])}
    require(marked == KNOWN_BUGS, f"the known bugs differ in {marked ^ KNOWN_BUGS}")
    require((run.folder / "report.md").exists(), "the run wrote no report.md")
    table = (run.folder / "report.md").read_text().replace("`", "").splitlines()
    for module, total in MODULES.items():
        rows = [[cell.strip() for cell in line.split("|")] for line in table]
        require([f"kweaver::{module}", str(total)] in [row[1:3] for row in rows], f"the report lacks {module}: {total}")
    return f"{run}, without the address and without the CLI; the report's modules have {list(MODULES.values())}"


def healthy(bench: Bench) -> str:
    platform = bench.platform()
    before = copy.deepcopy(platform.contents())
    run = bench.against(platform, "--audit", KWEAVER_TEST_DB_NAME="healthy")
    run.require_none(run.named("failed", "error", "blocked", "cancelled"), "these should pass:")
    audit = json.loads((run.folder / "audit.json").read_text())
    weak = {f"{it['file']}:{it['line']}: {it['reason']}" for case in audit["cases"] for it in case["weak_checks"]}
    require(not weak, f"these checks can't fail: {sorted(weak)}")
    require(run.exit == 0, "the run is red")
    skipped = run.named("skipped")
    run.require_none({n for n in skipped if "kweaver " not in run.cases[n]["reason"]}, "skipped, and not by a probe:")
    ran = run.by_module(run.cases.keys() - skipped)
    require(ran == RUNNABLE.get(bench.cli_version, ran), f"the cases that ran are {ran}")
    # A known bug keeps datasources, and so their views, from being deleted. `mended` checks those.
    changed = [name for name, table in platform.contents().items() if table != before[name]]
    require(set(changed) <= {"datasources", "views"}, f"the run left changes in {changed}")
    require(not any(name.startswith("healthy") for name in bench.database.databases()), "the run left a database")
    return f"{run}; ran {ran}; the checks notice {audit['noticed']} of {audit['tried']} faults"


def mended(bench: Bench) -> str:
    platform = bench.platform(buggy=False)
    before = copy.deepcopy(platform.contents())
    run = bench.against(platform, "known_bug")
    gone = {name for name in run.named("failed") if "remove" in run.cases[name]["reason"]}
    # This one's bug is in the CLI, which the stand-in can't mend.
    run.require_none(run.cases.keys() - gone - run.named("skipped") - {"vega_discovery_task_get"}, "still not passing:")
    require(gone, "no case ran")
    require(platform.contents() == before, "the run left changes on the platform")
    return f"{len(gone)} known bugs are reported gone, and nothing is left behind"


def down(bench: Bench) -> str:
    run = bench.against(bench.platform("down"))
    run.require_none(run.named("passed"), "these passed:")
    skipped = run.named("skipped")
    run.require_none({n for n in skipped if "kweaver " not in run.cases[n]["reason"]}, "an outage became a skip:")
    require(run.exit == 1, "the run is green")
    return str(run)


def read_only(bench: Bench) -> str:
    platform = bench.platform()
    before = copy.deepcopy(platform.contents())
    run = bench.against(platform, EVAL_RUN_DESTRUCTIVE="0")
    require(run.exit == 0 and run.named("passed"), f"the run has {run}")
    require(platform.contents() == before, "the run changed the platform")
    return f"{run}; the platform is unchanged"


def faulty(fault: str, bench: Bench) -> str:
    run = bench.against(bench.platform(fault), *FAULTS[fault].split())
    # A filter may select more than the case of that name.
    ran = set(FAULTS[fault].split()) - run.named("skipped")
    run.require_none(ran - run.named("failed"), "these should fail:")
    require(bool(ran) or fault not in QUICK_FAULTS, "every case that should catch it was skipped")
    return f"caught by {', '.join(sorted(ran))}" if ran else "no case for it runs with this CLI"


def attempt(bench: Bench, title: str, check: Callable[[Bench], str]) -> bool:
    began = time.monotonic()
    try:
        held, finding = True, check(bench)
    except Unmet as unmet:
        held, finding = False, str(unmet)
    print(f"{'ok    ' if held else 'FAILED'} {title} ({time.monotonic() - began:.0f} s): {finding}", flush=True)
    return held


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("assize", type=Path, help="the assize binary")
    parser.add_argument("--thorough", action="store_true", help="try every fault, and a run that only reads")
    parser.add_argument("--only", metavar="WORD", default="", help="run the checks with this in their title")
    parser.add_argument("--keep", action="store_true", help="keep the runs' results, and say where")
    args = parser.parse_args()
    if not shutil.which("kweaver"):
        parser.error("no kweaver on PATH: pip install 'kweaver-sdk[cli]==0.4.14'")

    checks: dict[str, Callable[[Bench], str]] = {
        "healthy platform": healthy,
        "500 to everything": down,
        "known bugs mended": mended,
        "unconfigured": unconfigured,
    }
    if args.thorough:
        checks["read only"] = read_only
    checks |= {f"fault {fault}": partial(faulty, fault) for fault in (FAULTS if args.thorough else QUICK_FAULTS)}
    checks = {title: check for title, check in checks.items() if args.only in title}
    if not checks:
        parser.error(f"no check has {args.only!r} in its title")

    scratch = Path(tempfile.mkdtemp(prefix="assize-kweaver-"))
    try:
        env = {**os.environ, "HOME": str(scratch)}
        version = subprocess.check_output(["kweaver", "--version"], env=env, text=True).strip()
        print(f"The KWeaver suite, through: {version}", flush=True)
        with mariadb.start(scratch) as database, ThreadPoolExecutor(3) as pool:
            residents.create_library(database)
            bench = Bench(args.assize.resolve(), scratch, database, version)
            return 0 if all(list(pool.map(partial(attempt, bench), checks, checks.values()))) else 1
    finally:
        if args.keep:
            print(f"The results are in {scratch}")
        else:
            shutil.rmtree(scratch)


if __name__ == "__main__":
    sys.exit(main())
