// `rpcenv driver --ssh`, and the word count over ssh.
#include "tests/tools/job.h"
#include "tests/workers/sshd.h"

namespace test {
namespace {

class JobOverSsh : public Job {
 protected:
  std::string with_ssh(const std::string& command) const {
    return "export RPCENV_SSH='" + sshd.ssh() + "'; " + command;
  }
  Process::Result run_over_ssh(std::string_view tasks, const std::string& flags) const {
    folder.write("tasks", tasks);
    return run(folder, with_ssh("exec rpcenv driver --tasks tasks " + flags));
  }

  Sshd sshd;
};

TEST_F(JobOverSsh, GivesEachHostItsSlotsTheFolderAndTheVariables) {
  const std::string work = R"(a 'b' "$c")";
  folder.write(work + "/begun", "");
  folder.write("shipped", "data\n");
  std::string tasks;
  std::string expected;
  for (int i = 0; i < 6; ++i) {
    tasks +=
        R"(echo >> begun; until [ $(wc -l < begun) = 6 ]; do sleep 0.01; done; echo "$PWD|$MODEL|$GIVEN|$OTHER"; cat $RPCENV_FILES/*)"
        "\n";
    expected += folder / work + "|it's $x|a=\"b\", c|\ndata\n";
  }
  folder.write("tasks", tasks);
  folder.write("hosts",
               "\xEF\xBB\xBF# Ours\r\n\r\n  2/third:" + std::to_string(sshd.link.address().port()) + "  # New\r\n");
  const auto result =
      run(folder,
          with_ssh(
              R"(MODEL="it's \$x" OTHER=1 rpcenv driver --tasks tasks --ssh "first,3/$(id -un)@second" )"
              R"(--ssh-file hosts --cores 1 --wd a* --env MODEL --env 'GIVEN=a="b", c' --files shipped --joblog log)"));
  EXPECT_EQ(std::tuple(result.output, result.status), std::tuple(expected, 0)) << result.errors;
  EXPECT_EQ(run(folder, "sed 1d log | cut -f2 | sed 's/.*@//; s/[:#].*//' | sort | xargs").output,
            "first second second second third third\n");
  EXPECT_FALSE(std::filesystem::exists(folder / ".rpcenv.secret"));
}

TEST_F(JobOverSsh, NamesAHostThatIsDownOrRefusesOnceAndGoesOn) {
  const std::string task = "until grep -q denied " + folder / "said" + " && grep -q refused " + folder / "said" +
                           "; do sleep 0.01; done; echo ran\n";
  const auto result = run_over_ssh(task, "--ssh down,far,locked 2> said");
  EXPECT_EQ(std::tuple(result.output, result.status), std::tuple("ran\n", 0));
  EXPECT_EQ(run(folder,
                "grep down said | grep -c 'Connection refused'; grep locked said | grep -c 'Permission denied'; grep "
                "-c -e refused -e denied said")
                .output,
            "1\n1\n2\n")
      << folder.read("said");

  const auto none = run_over_ssh("true\n", "--ssh down,locked");
  EXPECT_EQ(none.status, 1);
  EXPECT_TRUE(has_all(none.errors, {"Connection refused", "Permission denied", "every executor has gone"}));
}

TEST_F(JobOverSsh, FindsItsProgramInTheFarPathOrWhereItIsTold) {
  // This stands for a host that has nothing at the driver's path.
  std::filesystem::copy_file(RPCENV_PROGRAM_DIR "/rpcenv", folder / "only-here");
  std::filesystem::create_directory(sshd.folder / "bin");
  std::filesystem::create_symlink(RPCENV_PROGRAM_DIR "/rpcenv", sshd.folder / "bin/only-here");
  folder.write("tasks", "echo ran\n");
  EXPECT_EQ(run(folder, "RPCENV_SSH='env sh -c \"rm only-here; exec " + sshd.ssh() +
                            " \\\"\\$@\\\"\" sh' ./only-here driver --tasks tasks --ssh far")
                .output,
            "ran\n");
  EXPECT_EQ(run_tasks("echo ran\n", "--ssh '" + sshd.ssh() + " far' --ssh-program bin/only-here").output, "ran\n");
  EXPECT_TRUE(
      has_all(run_over_ssh("true\n", "--ssh far --ssh-program nowhere").errors, {"exit status 127", "nowhere"}));
}

TEST_F(JobOverSsh, AKilledExecutorIsReplacedAndAKilledDriverLeavesNoProcess) {
  folder.write("tasks", "mkdir first && kill -9 $PPID && sleep 100; echo $PPID >> pids; " + std::string(lasting_task));
  const Process driver(folder, with_ssh("exec rpcenv driver --tasks tasks --ssh far --wd ."));
  lines_of("pids", 3);
  driver.signal(SIGKILL);
  EXPECT_TRUE(all_end("pids"));
  EXPECT_TRUE(eventually([&] { return processes_naming(sshd.folder / "ssh_config").empty(); }));
}

using ExamplesOverSsh = JobOverSsh;

TEST_F(ExamplesOverSsh, TheWordCountAgreesWithTheLocalOne) {
  const std::string command = RPCENV_PROGRAM_DIR "/examples/word_count " RPCENV_SOURCE_DIR "/README.md ";
  const auto result = run(folder, with_ssh(command + "--ssh first second second"));
  EXPECT_TRUE(has_all(result.output, {" rpcenv\n"})) << result.errors;
  EXPECT_EQ(result.output, run(folder, command + "2").output);
}

}  // namespace
}  // namespace test
