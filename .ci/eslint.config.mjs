import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: [".ci/venv/", "bin/"] },
  js.configs.recommended,
  { rules: { eqeqeq: "error", "no-var": "error", "prefer-const": "error" } },
  { ignores: ["api/ui/**"], languageOptions: { globals: globals.node } },
  {
    files: ["api/ui/**/*.js"],
    languageOptions: { globals: globals.browser },
    rules: {
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({ property, message: "Text must stay text: use dom.js." })),
      ],
    },
  },
];
