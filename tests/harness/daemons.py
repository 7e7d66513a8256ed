"""The command line and configuration of each Kubernetes daemon. Paths are relative to the state folder."""

import json
from pathlib import Path

NODE_IP = "10.96.0.1"  # Also the address of the `kubernetes` Service, and of DNS.
API_PORT = 443
REGISTRY_PORT = 5000

CONTROL_PLANE = {
    # Without progress reports, the API server's cache of a quiet kind looks stale and new watches time out.
    "etcd": (
        "etcd --data-dir /run/etcd --quota-backend-bytes 8000000000 --experimental-watch-progress-notify-interval 1s"
    ),
    "apiserver": (
        f"kube-apiserver --etcd-servers http://127.0.0.1:2379 --secure-port {API_PORT} --advertise-address {NODE_IP}"
        " --tls-cert-file api.crt --tls-private-key-file api.key --token-auth-file tokens.csv"
        " --authorization-mode RBAC --service-cluster-ip-range 10.96.0.0/24 --allow-privileged"
        " --service-account-key-file api.key --service-account-signing-key-file api.key"
        " --service-account-issuer https://kubernetes.default.svc --kubelet-preferred-address-types InternalIP"
        " --feature-gates WatchList=false"  # This etcd cannot serve it, and Go clients would wait for ever.
    ),
    "controller-manager": (
        "kube-controller-manager --kubeconfig kubeconfig --leader-elect=false --root-ca-file api.crt"
        " --service-account-private-key-file api.key --kube-api-qps 500 --kube-api-burst 500"
    ),
}
NODE = {
    "scheduler": "kube-scheduler --kubeconfig kubeconfig --leader-elect=false",
    "containerd": "containerd --config containerd.toml",
    "kubelet": f"kubelet --config kubelet.json --kubeconfig kubeconfig --hostname-override node --node-ip {NODE_IP}",
    "coredns": "coredns -conf Corefile",
    # With these zeros it leaves alone the settings of conntrack, some of which no namespace covers.
    "proxy": (
        "kube-proxy --kubeconfig kubeconfig --hostname-override node --masquerade-all --oom-score-adj 0"
        " --conntrack-max-per-core 0 --conntrack-tcp-timeout-established 0 --conntrack-tcp-timeout-close-wait 0"
    ),
}

_API_READY = "kubectl --kubeconfig kubeconfig get --raw /readyz"
PRECONDITIONS = {
    "controller-manager": _API_READY,
    "scheduler": _API_READY,
    "coredns": _API_READY,
    "proxy": "kubectl --kubeconfig kubeconfig get node node",
    "kubelet": f"{_API_READY} && [ -S /run/containerd/containerd.sock ]",
}

_BRIDGE = {
    "type": "bridge",
    "bridge": "pods0",
    "isDefaultGateway": True,
    "ipam": {"type": "host-local", "subnet": "10.88.0.0/16"},
}
_CONTAINERD = """version = 2
[plugins."io.containerd.grpc.v1.cri"]
  restrict_oom_score_adj = true
  disable_apparmor = true
  cni = {{ bin_dir = "/usr/lib/cni", conf_dir = "{state}/cni" }}
  registry.config_path = "{state}/registries"
"""
_COREFILE = f""".:53 {{
  bind {NODE_IP}
  kubernetes cluster.local {{
    kubeconfig kubeconfig
  }}
}}
"""
_KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "cgroupsPerQOS": False,
    "clusterDNS": [NODE_IP],
    "clusterDomain": "cluster.local",
    "enforceNodeAllocatable": [],
    "failSwapOn": False,
    "evictionHard": {"nodefs.available": "1%"},
    "imageGCHighThresholdPercent": 100,
    "makeIPTablesUtilChains": False,
    "registryPullQPS": 0,
    "resolvConf": "",
}


def configure_node(state: Path) -> None:
    (state / "cni").mkdir(exist_ok=True)
    (state / "cni/pods.conflist").write_text(json.dumps({"cniVersion": "0.4.0", "name": "pods", "plugins": [_BRIDGE]}))
    (state / "containerd.toml").write_text(_CONTAINERD.format(state=state))
    # As the server and not a mirror, after whose 404 containerd would try the registry that the image names.
    (state / "registries/_default").mkdir(parents=True, exist_ok=True)
    (state / "registries/_default/hosts.toml").write_text(f'server = "http://127.0.0.1:{REGISTRY_PORT}"\n[host]\n')
    (state / "Corefile").write_text(_COREFILE)
    (state / "kubelet.json").write_text(json.dumps(_KUBELET))


def program_of(daemon: str) -> str:
    return (CONTROL_PLANE | NODE)[daemon].split()[0]
