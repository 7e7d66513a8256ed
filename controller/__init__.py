"""Tiphys. The layers are described in docs/architecture.md; none of these modules is a public interface."""
