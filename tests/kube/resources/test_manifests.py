from tiphys.controller.documents.resource_manifests import objects_in
from tiphys.controller.kube.resources.apply_patch import apply_patch


def deployment(finalizers, **spec):
    return {"kind": "Deployment", "metadata": {"finalizers": finalizers}, "spec": spec}


def test_apply_removes_a_finalizer_and_what_a_new_strategy_rules_out():
    wanted = deployment(["a/b"], strategy={"type": "Recreate"})
    patch = apply_patch(deployment(["a/b", "c/d"]), wanted, strategic=True)
    assert patch["metadata"]["$deleteFromPrimitiveList/finalizers"] == ["c/d"]
    assert patch["spec"]["strategy"] == {"type": "Recreate", "$retainKeys": ["type"]}
    assert apply_patch(wanted, wanted, strategic=True) == wanted == deployment(["a/b"], strategy={"type": "Recreate"})


def test_a_typed_list_gives_its_items_their_type():
    listed = "{apiVersion: v1, kind: ConfigMapList, items: [{metadata: {name: a}}]}"
    assert objects_in(listed) == [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}]
    assert objects_in("{kind: AllowList, spec: {}}") == [{"kind": "AllowList", "spec": {}}]
