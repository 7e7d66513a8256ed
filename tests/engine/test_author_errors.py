"""A mistake that only shows at run time ends the workflow with a message that names it, and never as a fault."""

import pytest
import yaml

from tests.engine.simulator import simulate
from tiphys.controller.model.phases import UNSUCCESSFUL

# Each is the fields of the template `main`, then of the workflow (`spec`) and the `world`, and the expected `message`.
CASES = yaml.safe_load("""
an input with no value:
  inputs: {parameters: [{name: p}]}
  message: inputs.parameters.p was not supplied
an expression that gives nil:
  steps: [[{name: a, template: echo, arguments: {parameters: [{name: text, value: "{{=nil}}"}]}}]]
  message: the result is nil
an output expression that gives nil:
  steps: [[{name: a, template: work}]]
  outputs: {parameters: [{name: p, valueFrom: {expression: "nil"}}]}
  message: the result is nil
a step that does not exist:
  steps: [[{name: a, template: work, when: "{{steps.b.status}} == Failed"}]]
  message: failed to resolve {{steps.b.status}}
a negative count:
  steps: [[{name: a, template: work, withSequence: {count: "-1"}}]]
  message: withSequence.count must not be negative
a count that is no number:
  steps: [[{name: a, template: work, withSequence: {count: many}}]]
  message: withSequence.count must be a whole number
a sequence of huge items:
  steps: [[{name: a, template: work, withSequence: {count: "90000", format: "%0999d"}}]]
  message: the items of withSequence may come to at most
a list and a when that are both malformed:
  steps: [[{name: a, template: work, withParam: nonsense, when: "{{=1 +}}"}]]
  message: withParam value could not be parsed
a subPath of raw data:
  inputs: {artifacts: [{name: in, raw: {data: d}}]}
  steps:
  - [{name: a, template: unpack, arguments: {artifacts: [{name: in, from: "{{inputs.artifacts.in}}", subPath: x}]}}]
  message: a raw artifact cannot have a subPath
a subPath of what is no artifact:
  steps: [[{name: a, template: unpack, arguments: {artifacts: [{name: in, from: "{}", subPath: "{{steps.b.id}}"}]}}]]
  message: failed to resolve {{steps.b.id}}
containers that depend on each other:
  containerSet: {containers: [{name: a, dependencies: [b]}, {name: b, dependencies: [a]}]}
  message: the dependencies form a cycle
a container that depends on none that exists:
  containerSet: {containers: [{name: a, dependencies: [b]}]}
  message: the dependency 'b' is not defined
a volume that is not declared:
  container: {image: i, volumeMounts: [{name: v, mountPath: /v}]}
  message: volume 'v' not found in workflow spec
an unknown retry policy:
  retryStrategy: {retryPolicy: Sometimes}
  world: {"w(0)": exit 1}
  message: Sometimes is not a valid RetryPolicy
a cache key that no ConfigMap can hold:
  memoize: {key: a b, cache: {configMap: {name: c}}}
  message: "invalid cache key: a b"
a malformed cache entry:
  memoize: {key: k, cache: {configMap: {name: c}}}
  world: {ReadCache c: {created: yesterday}}
  message: malformed cache entry k in c
a cache that cannot be read:
  memoize: {key: k, cache: {configMap: {name: c}}}
  world: {ReadCache c: "!configmaps is forbidden"}
  message: configmaps is forbidden
a workflow parameter that cannot be read:
  spec: {arguments: {parameters: [{name: p, valueFrom: {configMapKeyRef: {name: c, key: k}}}]}}
  world: {ReadConfigMap c: "!configmaps is forbidden"}
  message: configmaps is forbidden
a PVC with no name:
  spec: {volumeClaimTemplates: [{spec: {}}]}
  message: metadata.name is required
a label key that Kubernetes would refuse:
  spec: {workflowMetadata: {labels: {a b: c}}}
  message: "'a b' is not a valid key"
annotations that Kubernetes would refuse:
  spec: {workflowMetadata: {annotations: {a: "{{=repeat('x', 300000)}}"}}}
  message: the annotations are larger than 255 KiB
an HTTP condition that is not boolean:
  http: {url: u, successCondition: response.statusCode}
  message: did not give true or false
a listing that is not JSON:
  data: {source: {artifactPaths: {s3: {endpoint: e, bucket: b, key: k}}}}
  world: {w: run; print nonsense; exit 0}
  message: the list of artifact paths cannot be read
an unknown action:
  resource: {action: poke}
  message: resource.action must be one of
an unknown merge strategy:
  resource: {action: patch, mergeStrategy: gentle}
  message: resource.mergeStrategy must be one of
a condition on a deleted object:
  resource: {action: delete, flags: [job, it], successCondition: done}
  message: not supported for the delete action
a manifest from an artifact that is no input:
  resource: {action: create, manifestFrom: {artifact: {name: m}}}
  message: there is no input artifact 'm'
a resource output that cannot be resolved:
  resource: {action: get, flags: [job, it]}
  outputs: {parameters: [{name: p, value: "{{=sprig.noSuch()}}"}]}
  message: unsupported function sprig.noSuch
""")
BODIES = {"container", "containerSet", "data", "http", "resource", "steps"}


@pytest.mark.parametrize("title", CASES)
def test_the_message_names_the_mistake(title):
    main = {"name": "main"} | CASES[title]
    message, spec, world = main.pop("message"), main.pop("spec", {}), main.pop("world", {})
    if BODIES.isdisjoint(main):
        main["container"] = {"image": "i"}
    state = simulate(spec | {"templates": [main]}, world).state
    assert state.phase in UNSUCCESSFUL
    assert message in state.message
