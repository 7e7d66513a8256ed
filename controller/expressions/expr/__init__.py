"""expr-lang, the language of `{{=...}}` and of every `expression` field."""
