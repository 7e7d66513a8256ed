"""The sentences that an explanation is made of."""
