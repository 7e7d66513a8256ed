import pytest

from tests.lint.specs import container_set, pod, summary


@pytest.mark.parametrize(
    ("main", "found"),
    [
        ("script: {source: ls}", "missing-field@image"),
        (
            "{container: {image: a, volumeMounts: [{name: v, mountPath: /a}, {name: w, mountPath: /a}]}, "
            "volumes: [{name: v}]}",
            "duplicate-mount@mountPath ?unknown-volume@name",
        ),
        (container_set("name: a", "name: b, dependencies: [a]"), ""),
        (container_set(), "missing-field@containers"),
        (container_set("name: a", "name: a"), "duplicate-name@name"),
        (container_set("name: wait"), "invalid-name@name"),
        (container_set("name: a, dependencies: [b]"), "unknown-task@dependencies"),
        (container_set("name: a, dependencies: [b]", "name: b, dependencies: [a]"), "cycle@containers"),
        (container_set("name: a, comand: [b]"), "unknown-field@comand"),
        (container_set("name: a", more="retryStrategy: {retries: few}"), "invalid-value@retries"),
        (container_set("name: a", more="volumeMounts: [{name: v, mountPath: /v}]"), "?unknown-volume@name"),
        (
            f"{{{container_set('name: a')}, outputs: {{artifacts: [{{name: a, path: /a}}]}}}}",
            "missing-field@containers",
        ),
        (pod("sidecars: [{name: a, image: a, mirrorVolumeMounts: true}]"), ""),
        (pod("sidecars: [{name: main, image: a}]"), "duplicate-name@name"),
        (pod("sidecars: [{name: a}]"), "missing-field@image"),
        (pod("sidecars: [{name: a, image: a, ports: [{port: 1}]}]"), "unknown-field@port"),
        (pod("initContainers: [{image: a}]"), "missing-field@name"),
    ],
)
def test_containers_and_mounts(main, found):
    assert summary(main) == found


def test_a_volume_claim_template_is_a_volume():
    main = "container: {image: a, volumeMounts: [{name: work, mountPath: /w}]}"
    assert summary(main, "volumeClaimTemplates: [{metadata: {name: work}}]") == ""
    assert summary(main, "volumeClaimTemplates: [{metadata: {name: other}}]") == "?unknown-volume@name"
