"""Running CEL within limits. expr-lang, `when`, `depends` and selectors are all translated to it."""
