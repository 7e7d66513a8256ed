"""Workflows whose steps pass data. Each step checks what it was given, so a controller cannot win by losing it."""

from tests.harness.api import ARGO, Object

IMAGE = "busybox:1"


def results(size: int) -> list[Object]:
    """Each script adds one to the result of the one before."""
    source = "test {{inputs.parameters.n}} = {{inputs.parameters.want}} && echo $(({{inputs.parameters.n}} + 1))"
    inputs = {"parameters": [{"name": "n"}, {"name": "want"}]}
    template = {"name": "step", "inputs": inputs, "script": {"image": IMAGE, "command": ["sh"], "source": source}}

    def step(number: int) -> Object:
        given = {"n": f"{{{{steps.s{number - 1}.outputs.result}}}}" if number else "0", "want": str(number)}
        parameters = [{"name": name, "value": value} for name, value in given.items()]
        return {"name": f"s{number}", "template": "step", "arguments": {"parameters": parameters}}

    return _chain([step(number) for number in range(size)], template)


def artifacts(size: int) -> list[Object]:
    return _passing(size, "echo x >/tmp/out", "test -s /tmp/in; cp /tmp/in /tmp/out")


def bulk(mib: int) -> list[Object]:
    """Hexadecimal text, which gzip halves. Its repeats lie further apart than gzip's window."""
    block = "head -c 524288 /dev/urandom | xxd -p -c 32 | head -c 1048576 >/tmp/mib"
    make = f"{block}; for i in $(seq {mib}); do cat /tmp/mib; done >/tmp/out"
    return _passing(2, make, f"test $(stat -c %s /tmp/in) = {mib << 20}; echo x >/tmp/out")


def files(size: int, **fields: Object) -> list[Object]:
    make = f"mkdir /tmp/out; cd /tmp/out; for i in $(seq {size}); do echo $i >$i; done"
    return _passing(2, make, f"test $(ls /tmp/in | wc -l) = {size}; echo x >/tmp/out", **fields)


def objects(size: int) -> list[Object]:
    return files(size, archive={"none": {}})


def several(size: int) -> list[Object]:
    """Two steps that pass that many small artifacts."""
    make = f"for i in $(seq {size}); do echo $i >/tmp/out$i; done"
    use = f"for i in $(seq {size}); do test $(cat /tmp/in$i) = $i; cp /tmp/in$i /tmp/out$i; done"
    return _passing(2, make, use, suffixes=tuple(str(number) for number in range(1, size + 1)))


def _passing(steps: int, make: str, use: str, suffixes: tuple[str, ...] = ("",), **fields: Object) -> list[Object]:
    """The first step runs `make`. Each of the others loads the artifacts before it, runs `use`, and saves its own."""

    def declared(name: str, **more: Object) -> Object:
        return {"artifacts": [{"name": name + each, "path": f"/tmp/{name}{each}", **more} for each in suffixes]}

    def template(name: str, script: str) -> Object:
        container = {"image": IMAGE, "command": ["sh", "-ec", script]}
        return {"name": name, "container": container, "outputs": declared("out", **fields)}

    def step(number: int) -> Object:
        earlier = f"steps.s{number - 1}.outputs.artifacts"
        given = [{"name": f"in{each}", "from": f"{{{{{earlier}.out{each}}}}}"} for each in suffixes]
        return {"name": f"s{number}", "template": "step", "arguments": {"artifacts": given}}

    calls = [{"name": "s0", "template": "first"}, *map(step, range(1, steps))]
    return _chain(calls, template("first", make), template("step", use) | {"inputs": declared("in")})


def _chain(steps: list[Object], *templates: Object) -> list[Object]:
    spec = {"entrypoint": "main", "templates": [*templates, {"name": "main", "steps": [[each] for each in steps]}]}
    return [{"apiVersion": ARGO, "kind": "Workflow", "metadata": {"name": "data"}, "spec": spec}]


DATA_SHAPES = {shape.__name__: shape for shape in (results, artifacts, bulk, files, objects, several)}
IN_TWO_PODS = ("bulk", "files", "objects", "several")
