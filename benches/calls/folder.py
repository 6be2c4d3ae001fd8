"""The tools of the multi-step tasks. They work on one flat folder, and on nothing outside it."""

from dataclasses import dataclass
from pathlib import Path

from cases import tool

from support import Json


def file_tool(name: str, description: str, *keys: str) -> Json:
    properties = {key: {"type": "string"} for key in keys}
    return tool(name, description, {"type": "object", "properties": properties, "required": list(keys)})


TOOLS = [
    file_tool("list_files", "Lists the names of all files."),
    file_tool("read_file", "Gives the text of a file.", "path"),
    file_tool("search", "Gives every line in any file that holds the text, after the file's name.", "text"),
    file_tool("write_file", "Creates or replaces a file.", "path", "content"),
    file_tool("rename_file", "Gives a file another name.", "path", "new_path"),
    file_tool("delete_file", "Deletes a file.", "path"),
]


@dataclass(frozen=True)
class Folder:
    root: Path

    def run(self, name: str, arguments: Json) -> str:
        """`name` is that of a tool. An error's text has no temporary path, which would defeat the cache."""
        keys = next(it["function"]["parameters"]["required"] for it in TOOLS if it["function"]["name"] == name)
        try:
            return str(getattr(self, name)(*(arguments[key] for key in keys)))
        except OSError as error:
            return f"Error: {error.strerror}"
        except ValueError as error:
            return f"Error: {error}"

    def texts(self) -> dict[str, str]:
        return {path.name: path.read_text(encoding="utf-8") for path in sorted(self.root.iterdir())}

    def list_files(self) -> str:
        return "\n".join(self.texts()) or "There are no files."

    def read_file(self, path: str) -> str:
        return self._file(path).read_text(encoding="utf-8")

    def search(self, text: str) -> str:
        lines = [(name, line) for name, content in self.texts().items() for line in content.splitlines()]
        return "\n".join(f"{name}: {line}" for name, line in lines if text in line) or "Nothing was found."

    def write_file(self, path: str, content: str) -> str:
        self._file(path).write_text(content, encoding="utf-8")
        return "Written."

    def rename_file(self, path: str, new_path: str) -> str:
        self._file(path).rename(self._file(new_path))
        return "Renamed."

    def delete_file(self, path: str) -> str:
        self._file(path).unlink()
        return "Deleted."

    def _file(self, path: str) -> Path:
        file = (self.root / path).resolve()
        if file.parent != self.root.resolve():
            raise ValueError("a path must be the plain name of a file")
        return file
