"""Why a workflow or a node came out as it did, in sentences, from its events alone."""
