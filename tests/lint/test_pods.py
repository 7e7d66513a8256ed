"""Artifacts, containers and the other things that a pod is given."""

import pytest

from tests.lint.specs import dag, pod, steps, summary

MAKER = "{name: maker, container: {image: a}, outputs: {artifacts: [{name: made, path: /m, globalName: shared}]}}"
TAKER = "{name: taker, container: {image: a}, inputs: {artifacts: [{name: in, path: /i}]}}"
DAEMON = "{name: server, daemon: true, container: {image: a}}"
OTHERS = [MAKER, TAKER, DAEMON]
METRIC = "name: a, help: b, counter: {value: '1'}"


def taking(fields):
    return f"template: taker, arguments: {{artifacts: [{{name: in, {fields}}}]}}"


def reading(tag):
    return f"arguments: {{parameters: [{{name: word, value: '{{{{{tag}}}}}'}}]}}"


def loading(fields):
    return pod(f"inputs: {{artifacts: [{{name: a, {fields}}}]}}")


def saving(fields):
    return pod(f"outputs: {{artifacts: [{{{fields}}}]}}")


def members(*containers, more=""):
    return f"containerSet: {{containers: [{', '.join(f'{{image: a, {each}}}' for each in containers)}], {more}}}"


def http(fields):
    return f"http: {{url: 'https://example.test', {fields}}}"


def listing(expression):
    return f"data: {{source: {{artifactPaths: {{s3: {{key: a}}}}}}, transformation: [{{expression: '{expression}'}}]}}"


def metric(fields):
    return f"metrics: {{prometheus: [{{{fields}}}]}}"


MADE = "from: '{{steps.a.outputs.artifacts.made}}'"
TEMPLATES = [
    (steps("template: maker", taking(MADE)), ""),
    (steps("template: maker", taking("from: '{{workflow.outputs.artifacts.shared}}'")), ""),
    (steps(taking("s3: {key: only}")), ""),
    (steps("template: maker", taking("from: '{{steps.a.outputs.artifacts.mad}}'")), "unknown-variable@from"),
    (steps("template: maker", taking("from: '{{workflow.outputs.artifacts.none}}'")), "unknown-variable@from"),
    (dag("template: maker", taking("from: '{{tasks.a.outputs.artifacts.made}}'")), "early-reference@from"),
    (steps("template: maker", taking(f"{MADE}, fromExpression: 'steps.a.id'")), "conflicting-fields@0"),
    (steps(taking("fromExpression: 'a ?'")), "invalid-condition@fromExpression"),
    (steps(taking("from: made")), "?invalid-value@from"),
    (steps(taking("s3: {key: a}, subPath: b")), "?no-effect@subPath"),
    (steps(taking("optional: true")), "missing-field@0"),
    (steps("template: taker"), "missing-input@template"),
    (loading("path: /a, optional: true"), ""),
    (loading("raw: {data: a}"), "missing-field@path"),
    (loading("path: /a/../../b, raw: {data: a}"), "invalid-value@path"),
    (loading("path: /a/../a/b, raw: {data: a}"), ""),
    (loading("path: /a, optional: true, from: '{{workflow.name}}'"), "misplaced-field@from"),
    (loading("path: /a, optional: true, git: {}"), "missing-field@repo"),
    (loading("path: /a, raw: {data: a}, s3: {key: a}"), "conflicting-fields@0"),
    (loading("path: /a, raw: {data: a}, mode: 755"), "?invalid-value@mode"),
    (loading("path: /a, raw: {data: a}, mode: 0755"), ""),
    (loading("path: /a, s3: {key: '{{inputs.parameters.none}}'}"), "?unknown-variable@key"),
    (loading("path: /a, s3: {key: a, buket: b}"), "unknown-field@buket"),
    *((loading(f"path: /a, {store}: {{a: b}}"), f"unsupported@{store}") for store in ("hdfs", "oss", "plugin")),
    (pod("archiveLocation: {s3: {encryptionOptions: {kmsEncryptionContext: a}}}"), "unsupported@kmsEncryptionContext"),
    (pod("archiveLocation: {artifactory: {url: a}}"), "unsupported@artifactory"),
    (saving("name: 'a b', path: /a"), "invalid-name@name"),
    (saving("name: 'a-{{workflow.name}}', path: /a"), ""),
    (saving("name: a, path: /a, globalName: a.b"), "invalid-name@globalName"),
    (saving("name: a, path: /a, archive: {tar: {compressionLevel: 10}}"), "invalid-value@compressionLevel"),
    (f"{{{steps('template: maker')}, outputs: {{artifacts: [{{name: a, {MADE}}}]}}}}", ""),
    (
        f"{{{steps('template: maker')}, outputs: {{artifacts: [{{name: a, path: /a, {MADE}}}]}}}}",
        "misplaced-field@path",
    ),
    (f"{{{steps('')}, outputs: {{artifacts: [{{name: a}}]}}}}", "output-source@0"),
    (steps("template: server", reading("steps.a.ip")), ""),
    (steps("", reading("steps.a.ip")), "unknown-variable@value"),
    (f"{{{steps('')}, daemon: true}}", "?no-effect@daemon"),
    (members("name: a", "name: b, dependencies: [a]"), ""),
    (members(), "missing-field@containers"),
    (members("name: a", "name: a"), "duplicate-name@name"),
    (members("name: wait"), "invalid-name@name"),
    (members("name: a, dependencies: [b]"), "unknown-task@dependencies"),
    (members("name: a, dependencies: [b]", "name: b, dependencies: [a]"), "cycle@containers"),
    (members("name: a, comand: [b]"), "unknown-field@comand"),
    (members("name: a", more="retryStrategy: {retries: few}"), "invalid-value@retries"),
    (members("name: a", more="volumeMounts: [{name: v, mountPath: /v}]"), "?unknown-volume@name"),
    (f"{{{members('name: a')}, outputs: {{artifacts: [{{name: a, path: /a}}]}}}}", "missing-field@containers"),
    (pod("sidecars: [{name: a, image: a, mirrorVolumeMounts: true}]"), ""),
    (pod("sidecars: [{name: main, image: a}]"), "duplicate-name@name"),
    (pod("sidecars: [{name: a}]"), "missing-field@image"),
    (pod("sidecars: [{name: a, image: a, ports: [{port: 1}]}]"), "unknown-field@port"),
    (pod("initContainers: [{image: a}]"), "missing-field@name"),
    (http("successCondition: 'response.statusCode == 404'"), ""),
    (http("successCondition: 'status == 404'"), "unknown-variable@successCondition"),
    (http("successCondition: 'response =='"), "invalid-condition@successCondition"),
    (http("bodyFrom: {bytes: 'not base64'}"), "invalid-value@bytes"),
    (http("headers: [{name: a, valueFrom: {secretKeyRef: {name: a}}}]"), "missing-field@valueFrom"),
    ("http: {method: GET}", "missing-field@url"),
    ("http: {url: example.test}", "invalid-value@url"),
    (f"{{{http('')}, podResources: {{limits: {{cpu: 1}}}}}}", "misplaced-field@podResources"),
    (listing('filter(data, {# endsWith ".py"})'), ""),
    (listing("len(files)"), "unknown-variable@expression"),
    ("data: {transformation: []}", "missing-field@artifactPaths"),
    (pod("memoize: {key: '{{workflow.name}}', maxAge: 1h, cache: {configMap: {name: a}}}"), ""),
    (pod("memoize: {key: a_b, maxAge: 1d}"), "invalid-value@key missing-field@cache invalid-value@maxAge"),
    (pod("inputs: {parameters: [{name: a, valueFrom: {configMapKeyRef: {name: a, key: b}}}]}"), ""),
    (
        pod("inputs: {parameters: [{name: a, valueFrom: {configMapKeyRef: {name: a}}}]}"),
        "missing-field@configMapKeyRef",
    ),
    (pod("inputs: {parameters: [{name: a, valueFrom: {path: /a}}]}"), "missing-input@entrypoint"),
    (pod("synchronization: {mutexes: [{}], semaphores: [{}]}"), "missing-field@name missing-field@configMapKeyRef"),
    (pod("synchronization: {semaphores: [{database: {key: a}}]}"), "unsupported@database"),
    (pod("podSpecPatch: '{containers: [{name: main, $patch: merge}]}'"), ""),
    (pod("podSpecPatch: 'container: []'"), "unknown-field@podSpecPatch"),
    (pod("podSpecPatch: '{a: ['"), "invalid-value@podSpecPatch"),
    (pod(metric(METRIC)), ""),
    (pod(metric("name: a-b, help: b, gauge: {}")), "invalid-name@name missing-field@value"),
    (pod(metric("name: a")), "missing-field@help missing-field@0"),
    ("{resource: {action: get}, initContainers: [{name: a, image: a}]}", "unsupported@initContainers"),
    ("resource: {action: create, manifestFrom: {artifact: {name: a}}}", "missing-input@artifact"),
    ("resource: {action: create, manifest: 'a: b', manifestFrom: {}}", "conflicting-fields@manifestFrom"),
]
SPECS = [
    ("arguments: {artifacts: [{name: a}]}", "missing-field@0"),
    ("podGC: {strategy: OnPodSuccess, deleteDelayDuration: 30s, labelSelector: {matchLabels: {a: b}}}", ""),
    ("podGC: {strategy: Always}", "invalid-value@strategy"),
    ("podGC: {deleteDelayDuration: soon}", "invalid-value@deleteDelayDuration"),
    ("podGC: {deleteDelayDuration: '{{workflow.name}}'}", "unsupported@podGC"),
    ("podGC: {labelSelector: {matchExpressions: [{key: a, operator: Is}]}}", "invalid-value@operator"),
    ("podGC: {labelSelector: {matchExpressions: [{key: a, operator: In}]}}", "invalid-value@values"),
    ("ttlStrategy: {secondsAfterSuccess: 1h}", "wrong-type@secondsAfterSuccess"),
    ("volumeClaimTemplates: [{metadata: {name: a}, spec: {resources: {requests: {storage: 1Gi}}}, status: {}}]", ""),
    ("volumeClaimTemplates: [{metadata: {name: a}, spec: {accessMode: []}}]", "unknown-field@accessMode"),
    ("volumeClaimTemplates: [{spec: {}}]", "missing-field@name"),
    ("podDisruptionBudget: {minAvailable: 1, maxUnavailable: 50%}", "conflicting-fields@podDisruptionBudget"),
    (metric("name: a, counter: {value: '1'}"), "?missing-field@help"),
]


@pytest.mark.parametrize(("main", "found"), TEMPLATES)
def test_a_template(main, found):
    assert summary(main, others=OTHERS) == found


@pytest.mark.parametrize(("spec", "found"), SPECS)
def test_a_spec(spec, found):
    assert summary(spec=spec) == found


def test_a_claim_is_a_volume():
    main = "container: {image: a, volumeMounts: [{name: work, mountPath: /w}]}"
    assert summary(main, "volumeClaimTemplates: [{metadata: {name: work}}]") == ""
    assert summary(main, "volumeClaimTemplates: [{metadata: {name: other}}]") == "?unknown-volume@name"


def test_only_a_set_with_a_main_has_a_result():
    main = steps("template: set", reading("steps.a.outputs.result"))
    assert summary(main, others=[f"{{name: set, {members('name: main')}}}"]) == ""
    assert summary(main, others=[f"{{name: set, {members('name: other')}}}"]) == "unknown-variable@value"
