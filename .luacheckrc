std = "lua54"
max_line_length = 110
include_files = { "**/*.lua", "*.rockspec", ".luacheckrc", ".busted" }
exclude_files = { "build*/**", ".tools/**", ".gpu/**" }
files["spec"] = { std = "+busted" }
-- Definitions have parameters and no bodies.
files["lua/cuhash/meta"] = { ignore = { "21[12]", "241" } }
