"""The nouns: Argo's spec and status, the events, and the state that they fold into."""
