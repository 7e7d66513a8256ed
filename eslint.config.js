import js from "@eslint/js";
import globals from "globals";

const BUNDLED = "controller/web/bundle.py joins only named imports, and exports of one declaration.";
const AS_TEXT = "Users' text stays text: build the page with element().";

export default [
  { ignores: ["*", "!controller/", "!eslint.config.js"] },
  js.configs.recommended,
  {
    files: ["controller/web/**/*.js"],
    languageOptions: { globals: globals.browser },
    rules: {
      eqeqeq: "error",
      "no-eval": "error",
      "no-implied-eval": "error",
      "no-new-func": "error",
      "no-shadow": "error",
      "no-var": "error",
      "prefer-const": "error",
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML", "srcdoc"].map((property) => ({ property, message: AS_TEXT })),
      ],
      "no-restricted-syntax": [
        "error",
        ...[
          "ImportDefaultSpecifier",
          "ImportNamespaceSpecifier",
          "ImportExpression",
          "ImportDeclaration[specifiers.length=0]",
          "ImportSpecifier > Identifier.local:not(.imported)",
          "ExportDefaultDeclaration",
          "ExportAllDeclaration",
          "ExportSpecifier",
          "ExportNamedDeclaration > VariableDeclaration:matches([kind!='const'], [declarations.length>1])",
        ].map((selector) => ({ selector, message: BUNDLED })),
      ],
    },
  },
];
