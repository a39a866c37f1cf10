local command = require "spec.support.command"
local cuhash = require "cuhash"

local function assert_contains(text, actual) assert.is_truthy(actual:find(text, 1, true), actual) end

describe("the REPL", function()
  it("prints expressions, and joins incomplete lines", function()
    local input = "1 +\n2, 'a'\n_ * 2\nfor i = 1, 2 do\nprint(i)\nend\n"
    assert.equal("3\ta\n6\n1\n2\n", command.check_output("repl", input))
  end)

  it("keeps locals from one line to the next", function()
    local input = "local a <close>, b = cuhash.buffer { 7 }, 2\nlocal function f() return b end\n"
    assert_contains("\n  1:  14\n", command.check_output("repl", input .. "a * f()"))
  end)

  it("shows a function's help", function()
    assert.equal((cuhash.help "build" .. "\n"):rep(2),
      command.check_output("repl", "cuhash.build\nhelp 'build'"))
  end)

  it("continues after an error", function()
    local output, status, errors = command.run("repl", "error 'x'\n= =\n5\n")
    assert.same({ "5\n", 0 }, { output, status })
    assert.equal("cuhash: input:1: x\ncuhash: input:1: unexpected symbol near '='\n", errors)
    command.assert_fails(1, "near <eof>", "repl", "if true then")
  end)

  it("on a terminal edits, completes, and saves the history", function()
    local ready_pattern, exit_step = "exits.> $", { "<cuhash [0-9.]*>> $", "\4" }
    local keys = "'<' .. cuhash._VER\t .. '>'\1print(\5)\n"
    assert_contains("\n<cuhash 0", command.run_on_terminal("repl", { { ready_pattern, keys }, exit_step }))
    assert_contains("\n<cuhash 0",
      command.run_on_terminal("repl", { { ready_pattern, "\27[A\n" }, exit_step }))
  end)

  it("on a terminal lets Ctrl-C interrupt a loop, or discard a line", function()
    local screen = command.run_on_terminal("repl", {
      { "exits.> $", "print(5 * 5) while true do end\n" },
      { "25$", "\3" },
      { "interrupted> $", "discarded" },
      { "discarded$", "\3" },
      { "discarded.*> $", "6 * 7\n" },
      { "42> $", "\4" },
    })
    assert_contains("cuhash: interrupted", screen)
    assert_contains("\n42\r\n", screen)
  end)
end)
