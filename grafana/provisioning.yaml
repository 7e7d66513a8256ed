# Goes in Grafana's provisioning/dashboards/, with the files of dashboards/ at the path below.
apiVersion: 1
providers:
  - name: tiphys
    folder: Tiphys
    type: file
    options:
      path: /var/lib/grafana/dashboards/tiphys
