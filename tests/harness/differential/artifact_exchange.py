"""Have Argo and Tiphys each save artifacts in every way, and each load both sets, on a private test cluster.

    python -m tests.harness.differential.artifact_exchange PATH/workflow-controller PATH/argoexec

Whoever saved and loaded it, a step must find the bytes that were written. It exits with 1 if one does not, or if an
archive of Tiphys's is more than a quarter larger than Argo's.
"""

import argparse
import asyncio
import contextlib
import itertools
import sys
import tempfile
from pathlib import Path

from tests.harness.api import Api, Object
from tests.harness.cluster import Cluster
from tests.harness.differential import controllers
from tests.harness.differential.runs import Side

STRATEGIES = {
    "default": {},
    **{f"tar{level}": {"archive": {"tar": {"compressionLevel": level}}} for level in (-2, 0, 1, 9)},
    "zip": {"archive": {"zip": {}}},
    "none": {"archive": {"none": {}}},
}
ROOTS = {"own": "/tmp", "volume": "/work"}  # The two ways by which an output leaves `main`.
# The same bytes every time: text, bytes that do not compress, many small files, and awkward names, modes and links.
MAKE = """
mkdir -p /tmp/folder/empty "/tmp/folder/a b/é"; cd /tmp/folder
seq 1500000 >numbers; gzip -n <numbers >packed; cp /bin/busybox program; : >nothing
for i in $(seq 200); do seq $i >"a b/$i"; done
echo long >"a b/é/$(seq -s x 70)"; echo private >private; chmod 600 private; chmod 755 program; chmod 644 [an]*s nothing
ln -s numbers link; ln -s "a b/é/$(seq -s x 70)" long-link
cat numbers packed program numbers packed >/tmp/file; cp -a /tmp/folder /tmp/file /work/
"""
# A line for each artifact: its name, a digest of its files' bytes, one of its modes, links and folders, and its size.
LIST = """
for top in "$@"; do
  if [ -d $top ]; then cd $top; bytes=$(find . -type f ! -name '*link' -exec md5sum {} + | sort | md5sum)
  else bytes=$(md5sum <$top); fi
  rest=$(find $top -exec stat -c '%a %F %N' {} + | sed "s|$top||" | sort | md5sum)
  echo "found ${top##*/} ${bytes%% *} ${rest%% *} $(stat -c %s $top)"
done
"""
ARTIFACTS = {
    f"{kind}-{root}-{how}": (kind, root, how) for kind in ("file", "folder") for root in ROOTS for how in STRATEGIES
}


def _workflow(script: str, paths: list[str], **fields: Object) -> Object:
    container = {"image": "busybox:1", "command": ["sh", "-ec", script, "sh", *paths]}
    container["volumeMounts"] = [{"name": "work", "mountPath": "/work"}]
    template = {"name": "main", "container": container, "volumes": [{"name": "work", "emptyDir": {}}], **fields}
    return {"workflow": {"entrypoint": "main", "templates": [template]}}


def saving(saver: str) -> Object:
    """Each has its own path, since Argo keeps one archive for each."""
    outputs = [
        {"name": name, "path": f"{ROOTS[root]}/{name}", "s3": {"key": f"{saver}/{name}"}, **STRATEGIES[how]}
        for name, (_, root, how) in ARTIFACTS.items()
    ]
    copies = "".join(f"cp -a /tmp/{kind} {ROOTS[root]}/{name}\n" for name, (kind, root, _) in ARTIFACTS.items())
    return _workflow(MAKE + copies + LIST, ["/tmp/file", "/tmp/folder"], outputs={"artifacts": outputs})


def loading(saver: str) -> Object:
    """Each archive is also loaded as it is, for its size."""
    inputs = []
    for name, (_, _, how) in ARTIFACTS.items():
        key = {"s3": {"key": f"{saver}/{name}"}}
        inputs.append({"name": name, "path": f"/in/{name}", **key, **(STRATEGIES[how] if how == "zip" else {})})
        if how != "none":
            inputs.append({"name": f"{name}-raw", "path": f"/in/{name}-raw", **key, **STRATEGIES["none"]})
    return _workflow(LIST, [each["path"] for each in inputs], inputs={"artifacts": inputs})


async def found_by(side: Side, case: Object) -> dict[str, list[str]]:
    run = await side.run(case)
    if (status := run.workflow.get("status", {})).get("phase") != "Succeeded":
        sys.exit(f"a workflow ended {status.get('phase')}: {status.get('message')}")
    lines = (line.split() for log in run.logs.values() for line in log.splitlines() if line.startswith("found "))
    return {name: facts for _, name, *facts in lines}


async def exchange(sides: dict[str, Side]) -> list[str]:
    """What went wrong."""
    written = {saver: await found_by(side, saving(saver)) for saver, side in sides.items()}
    pairs = itertools.product(sides, sides)
    loaded = {(saver, loader): await found_by(sides[loader], loading(saver)) for saver, loader in pairs}
    problems = []
    for name, (kind, root, how) in ARTIFACTS.items():
        for (saver, loader), found in loaded.items():
            is_buried = (saver, kind, how) == ("argo", "file", "zip")  # Argo zips it inside folders of its own.
            if found[name][0] != (loaded["argo", "argo"][name] if is_buried else written[saver][kind])[0]:
                problems.append(f"{name}: {loader} finds other bytes than {saver} saved")
            # Tiphys keeps a zip's links, which Argo turns into files.
            if how != "zip" and found[name][1] != loaded["argo", "argo"][name][1]:
                problems.append(f"{name}: from {saver} to {loader}, its modes, links or folders differ from Argo's")
        if how != "none" and not (root == "own" and how.startswith("tar")):  # There Argo ignores the level.
            argo, tiphys = (int(loaded[saver, "tiphys"][f"{name}-raw"][2]) for saver in ("argo", "tiphys"))
            print(f"{name}: {tiphys / argo:.2f} times the size of Argo's")
            if tiphys > 1.25 * argo:
                problems.append(f"{name}: it has {tiphys} bytes, and Argo's has {argo}")
    return problems


async def compare(cluster: Cluster, folder: Path, argo: Path) -> list[str]:
    async with contextlib.AsyncExitStack() as stack:
        api = await stack.enter_async_context(Api(cluster.kubeconfig))
        await controllers.prepare(api)
        stack.enter_context(controllers.running_argo(cluster, folder, argo.absolute()))
        stack.enter_context(controllers.running_tiphys(cluster, folder / "tiphys", {}))
        namespaces = {"argo": controllers.ARGO_NAMESPACE, "tiphys": controllers.TIPHYS_NAMESPACE}
        sides = {name: Side(api, namespace, None) for name, namespace in namespaces.items()}
        for side in sides.values():
            await stack.enter_async_context(side.watching())
        return await exchange(sides)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("argo", type=Path, help="the path of Argo's workflow-controller")
    parser.add_argument("argoexec", type=Path, help="the path of a static argoexec")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        cluster = Cluster(Path(folder, "cluster"))
        try:
            controllers.start_cluster(cluster, Path(folder), args.argoexec)
            problems = asyncio.run(compare(cluster, Path(folder), args.argo))
        finally:
            cluster.down()
    print(*problems, f"{len(ARTIFACTS)} artifacts each way, and {len(problems)} problems", sep="\n")
    sys.exit(bool(problems))


if __name__ == "__main__":
    main()
