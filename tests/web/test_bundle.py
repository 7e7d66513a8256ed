import pytest

from tiphys.controller.web import bundle


@pytest.fixture
def sources(monkeypatch):
    texts = {}
    monkeypatch.setattr(bundle, "text_of", texts.__getitem__)
    return texts


def test_a_module_comes_once_before_its_importers_and_keeps_its_private_names(sources):
    sources["app/main.js"] = 'import { a } from "./a.js";\nimport { b } from "../b.js";\nstart(a, b);\n'
    sources["app/a.js"] = 'import { b } from "../b.js";\nexport function a() {}\n'
    sources["b.js"] = "const hidden = 1;\nexport const b = hidden;\n"
    assert [line for line in bundle.script_of("app/main.js").splitlines() if line] == [
        "const modules = {};",
        'modules["b.js"] = (() => {',
        "const hidden = 1;",
        "const b = hidden;",
        "return { b };",
        "})();",
        'modules["app/a.js"] = (() => {',
        'const { b } = modules["b.js"];',
        "function a() {}",
        "return { a };",
        "})();",
        'const { a } = modules["app/a.js"];',
        'const { b } = modules["b.js"];',
        "start(a, b);",
    ]


def test_modules_may_not_import_each_other(sources):
    sources |= {"a.js": 'import { b } from "./b.js";', "b.js": 'import { a } from "./a.js";'}
    with pytest.raises(ValueError, match=r"b\.js and a\.js import each other"):
        bundle.script_of("a.js")


def test_a_style_sheet_holds_those_that_it_imports(sources):
    sources |= {"app/page.css": '@import "../theme.css";\np {}', "theme.css": "body {}"}
    assert bundle.style_of("app/page.css") == "body {}\np {}"
