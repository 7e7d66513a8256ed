"""`{{...}}` variables, which this package calls tags, and Argo's condition languages."""

# Each of Argo's syntaxes is parsed here, and translated to CEL for cel-python to walk. Its operators and functions
# are replaced by ours, so that they keep Argo's meaning. The clock and the random seed are inputs, so that an
# evaluation gives the same result when it is made again.
