"""Tiphys. The layers are described in docs/internals/architecture.md; none of these modules is a public interface."""
