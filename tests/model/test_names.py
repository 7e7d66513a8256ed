import pytest

from tiphys.controller.model.names import hook_name, node_id, pod_name


@pytest.mark.parametrize(
    ("workflow", "rest", "number"),
    [
        ("appr-promotion-ffsv4", ".app1.wait-approval", 3235686597),
        ("wf-retry-pol", "[0].run-dag", 2616013767),
        ("dag-diamond-xfww2", ".A(0)", 990947287),
        ("reproduce-bug-9tpfr", ".process-tasks(1:1)(0)", 988357889),
    ],
)
def test_a_nodes_id_is_the_one_that_argo_gave_it(workflow, rest, number):
    assert node_id(workflow, workflow + rest) == f"{workflow}-{number}"


def test_the_root_and_its_pod_are_named_as_the_workflow():
    assert node_id("w", "w") == pod_name("w", "main", "w") == "w"


def test_a_pod_is_named_for_its_template_unless_that_is_inline():
    assert pod_name("w", "work", "w-990947287") == "w-work-990947287"
    assert pod_name("w", "", "w-990947287") == "w-990947287"


def test_a_long_pod_name_is_cut_to_fit_and_keeps_its_number():
    assert pod_name("w", "t" * 300, "w-4294967295") == f"w-{'t' * 240}-4294967295"


def test_hooks_are_named_after_their_node():
    assert (hook_name("w.a", "exit"), hook_name("w.a", "running")) == ("w.a.onExit", "w.a.hooks.running")
