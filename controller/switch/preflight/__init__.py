"""`tiphys preflight`: what stands between an installation of Argo and Tiphys. It only reads."""
