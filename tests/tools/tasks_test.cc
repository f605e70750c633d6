// How tasks are run, tried again and ended, and what the system's limits do to a job.
#include <csignal>
#include <thread>

#include "tests/support/proxy.h"
#include "tests/tools/job.h"

namespace test {
namespace {

using Tasks = Job;

std::string times(int count, const std::string& text) {
  std::string all;
  for (int i = 0; i < count; ++i) all += text;
  return all;
}

constexpr std::string_view schema = " --schema " RPCENV_SOURCE_DIR "/tools/program/common/job.capnp --type ";

TEST_F(Tasks, AFailedOneIsTriedElsewhereAndOnlyItsLastTryIsPrinted) {
  Process driver = start_driver(
      "until [ -e go ]; do sleep 0.01; done; echo $EXECUTOR | tee -a tries; exit 1\n"
      "echo > joined\n",
      "--retries 2 --joblog log");
  const Process first = start_executor("a", "--cores 1 --conf spark.executor.id=a");
  ASSERT_TRUE(eventually([&] { return has_all(run(folder, "rpcenv stats $(cat address)").output, {"running 1"}); }));
  const Process second = start_executor("b", "--cores 1 --conf spark.executor.id=b");
  lines_of("joined", 1);
  folder.write("go", "");
  const auto result = driver.wait();
  const auto tries = lines_of("tries", 3);
  EXPECT_EQ(std::tuple(tries.size(), tries[0], tries[1]), std::tuple(3, "a", "b"));
  EXPECT_EQ(result.output, tries[2] + '\n');
  EXPECT_TRUE(has_all(result.errors, {"exit status 1, on executor " + tries[2] + ", in the last of 3 tries"}));
  EXPECT_EQ(lines_of("log", 1).size(), 3);
}

TEST_F(Tasks, ARetryThatSucceedsOnTheOnlyExecutorIsNoFailure) {
  const auto result = run_tasks("echo $RPCENV_TASK; ! mkdir once 2>/dev/null\n\n# note\necho $RPCENV_TASK\n",
                                "--local-executors 1 --retries 1 --max-failures 1");
  EXPECT_EQ(std::tuple(result.output, result.status), std::tuple("1\n2\n", 0));
}

TEST_F(Tasks, ABrokenExecutorIsNamedAndGetsFewUntilItIsMended) {
  Process driver =
      start_driver(times(200,
                         "echo >> $EXECUTOR; [ -e mended ] || [ $EXECUTOR = good ] || exit; "
                         "until [ $(wc -l < bad) -gt 100 ]; do [ $EXECUTOR = bad ] && break; sleep 0.1; done 2>&-\n"));
  const Process good = start_executor("good");
  lines_of("good", 1);
  const Process bad = start_executor("bad", "--cores 2 --conf spark.executor.id=broken");
  ASSERT_TRUE(eventually([&] { return has_all(driver.errors(), {"executor broken has failed 4 tasks in a row"}); }));
  lines_of("bad", 7);
  EXPECT_LT(lines_of("bad", 1).size(), 20);
  folder.write("mended", "");
  const auto result = driver.wait();
  EXPECT_EQ(result.errors.find("in a row"), result.errors.rfind("in a row"));
}

TEST_F(Tasks, ThatFailEverywhereOrOnTheLastExecutorAreNotHeldBack) {
  // With pauses that double, neither would ever end.
  EXPECT_TRUE(has_all(run_tasks(times(300, "false\n"), "--local-executors 3 --cores 1").errors, {"300 failed"}));
  Process driver = start_driver(times(300, "[ $EXECUTOR = good ] && echo > began && sleep 100\n"));
  const Process good = start_executor("good");
  lines_of("began", 1);
  const Process bad = start_executor("bad");
  ASSERT_TRUE(eventually([&] { return has_all(driver.errors(), {"in a row"}); }));
  good.signal(SIGTERM);
  EXPECT_TRUE(has_all(driver.wait().errors, {"300 failed"}));
}

TEST_F(Tasks, ADrainedExecutorFinishesThoseItHasAndLeaves) {
  Process driver = start_driver(times(4, "echo >> began; until [ -e go ]; do sleep 0.01; done; echo $EXECUTOR\n"));
  Process leaving = start_executor("leaving", "--cores 2");
  lines_of("began", 2);
  leaving.signal(SIGUSR1);
  const auto is_draining = [&] {
    return has_all(run(folder, "rpcenv stats $(cat address)").output, {"DrainExecutor"});
  };
  ASSERT_TRUE(eventually(is_draining));
  folder.write("go", "");
  const auto left = leaving.wait();
  EXPECT_EQ(std::tuple(left.errors, left.status), std::tuple("", 0));
  start_executor("next").wait();
  const auto result = driver.wait();
  EXPECT_EQ(std::tuple(result.output, result.status), std::tuple("leaving\nleaving\nnext\nnext\n", 0));
  EXPECT_TRUE(has_all(result.errors, {"has finished its tasks and left"}));
  EXPECT_EQ(lines_of("began", 4).size(), 4);
}

TEST_F(Tasks, ADrainedLocalExecutorIsNotReplacedAndOneThatHasNotJoinedJustLeaves) {
  const auto result = run_tasks(
      "kill -USR1 $PPID; until rpcenv stats $(cat address) | grep -q Drain; do sleep 0.01; done; echo $PPID >> pids\n"
      "echo $EXECUTOR\n",
      "--local-executors 1 --cores 1 --address-file address & "
      "until [ -s pids ]; do sleep 0.01; done; while kill -0 $(cat pids); do sleep 0.01; done; "
      "EXECUTOR=next rpcenv executor --driver $(cat address); wait $!");
  EXPECT_EQ(std::tuple(result.output, result.status), std::tuple("next\n", 0)) << result.errors;
  EXPECT_FALSE(has_all(result.errors, {"takes its place"}));

  const Port nobody;
  folder.write("address", nobody.address().to_spark_url() + '\n');
  Process early = start_executor("early", "--conf spark.rpc.status.port=0");
  ASSERT_TRUE(eventually([&] { return has_all(early.errors(), {"status page"}); }));
  early.signal(SIGUSR1);
  EXPECT_EQ(early.wait().status, 0);
}

TEST_F(Tasks, EnoughFailuresStopTheJobAndAreAllTold) {
  const auto result = run_tasks(
      std::string(lasting_task) + "until [ -s pids ]; do sleep 0.01; done; false\n" + "echo kept\nfalse\ntouch more\n",
      "--local-executors 1 --cores 2 --max-failures 2 --joblog log");
  EXPECT_EQ(std::tuple(result.output, result.status), std::tuple("kept\n", 1));
  EXPECT_TRUE(has_all(result.errors, {"line 2 failed", "line 4 failed", "--max-failures", "stopped after 3 of 5"}));
  EXPECT_FALSE(std::filesystem::exists(folder / "more"));
  EXPECT_TRUE(all_end("pids"));
}

TEST_F(Tasks, UnorderedOnesArePrintedWholeAsTheyEnd) {
  const auto result =
      run_tasks("seq 100000; until grep -q second results; do sleep 0.01; done; echo end\necho second\n",
                "--local-executors 1 --cores 2 --unordered > results");
  EXPECT_EQ(result.status, 0);
  EXPECT_TRUE(folder.read("results") == run(folder, "echo second; seq 100000; echo end").output);
}

TEST_F(Tasks, ProgressLinesTellFailuresAndTheTimeLeft) {
  EXPECT_EQ(run_tasks("false\nuntil grep -q left said; do sleep 0.01; done\n", "--local-executors 1 --progress 2> said")
                .status,
            1);
  EXPECT_TRUE(has_all(folder.read("said"), {"rpcenv: 1/2, 1 failed, about ", "s left, on 1 executor\n"}));
}

TEST_F(Tasks, TheDriverPublishesTheJobButNoCommand) {
  const Process driver = start_driver("false\necho > began; sleep 100 # private\ntrue\n");
  const auto shows = [&](std::initializer_list<std::string_view> parts) {
    return eventually([&] { return has_all(run(folder, "rpcenv stats " + first_line_of("address")).output, parts); });
  };
  EXPECT_TRUE(shows({"PROBLEM at Job tasks: no executor has joined to run 3 tasks"}));
  const Process executor = start_executor("only", "--cores 1 --conf spark.executor.id=only");
  EXPECT_TRUE(shows({"1 of 3 tasks failed", "done 0 of 3, failed 1, running 1, waiting 1", "\n2     2     only",
                     "\n1    1     exit status 1  only      1 "}));
  EXPECT_FALSE(has_all(run(folder, "rpcenv stats --json $(cat address)").output, {"private"}));
  executor.signal(SIGKILL);
  EXPECT_TRUE(shows({"no executor is left to run 2 tasks", "1 peer_lost", "DISCONNECTED"}));
}

TEST_F(Tasks, TheShellIsBashOrIsChosenByNameOrPath) {
  for (const std::string flag : {"", "--shell bash", "--shell /bin/bash"}) {
    const auto result = run_tasks("(sleep 0.2; echo {1..3}) &> out; cat out\n-x\n", "--local-executors 1 " + flag);
    EXPECT_EQ(result.output, "1 2 3\n");
    EXPECT_TRUE(has_all(result.errors, {"line 2 failed, exit status 127"}));
  }
  for (const std::string shell : {"no-such-shell", "/tmp"}) {
    const auto result = run_tasks("true\n", "--local-executors 1 --shell " + shell);
    EXPECT_EQ(result.status, 1);
    EXPECT_TRUE(has_all(result.errors, {shell + " (--shell)", "stopped after 0 of 1"}));
  }
}

TEST_F(Tasks, ProcessesLeftBehindAreKilledAndFailTheirTask) {
  const auto result =
      run_tasks("sleep 100 &> log; echo $! >> pids\n" + times(5, "timeout 100 sleep 100 & echo $! >> pids\n"),
                "--local-executors 1 --cores 1 --shell sh");
  EXPECT_TRUE(
      has_all(result.errors, {"line 1 failed, as it left processes behind", "--shell bash", "'wait'", "6 failed"}));
  EXPECT_EQ(result.status, 1);
  EXPECT_TRUE(all_end("pids"));
  EXPECT_FALSE(has_all(run_tasks("sleep 100 & kill $!; wait\nseq 100000 | head -n 1\n").errors, {"behind"}));
}

TEST_F(Tasks, PauseWithTheirDriverAndThePauseCountsAgainstNoTimeout) {
  folder.write("tasks", times(2, "echo $$ >> pids; until [ -e go ]; do sleep 0.05; done; echo done\n"));
  // With job control the driver has a process group of its own, as in a terminal.
  Process shell(folder,
                "exec bash -c 'set -m; rpcenv driver --tasks tasks --local-executors 2 --cores 1 --task-timeout 5s "
                "--conf spark.rpc.livenessTimeout=3s & echo $! > driver; set +m; wait -f $!'");
  const pid_t driver = std::stoi(first_line_of("driver"));
  const std::vector<std::string> tasks = lines_of("pids", 2);
  ::kill(driver, SIGTSTP);
  for (const std::string& task : tasks)
    EXPECT_TRUE(eventually([&] { return has_all(run(folder, "cat /proc/" + task + "/stat").output, {") T "}); }));
  std::this_thread::sleep_for(5500ms);
  folder.write("go", "");
  ::kill(driver, SIGCONT);
  const auto result = shell.wait();
  EXPECT_EQ(std::tuple(result.output, result.status), std::tuple("done\ndone\n", 0)) << result.errors;
  EXPECT_EQ(lines_of("pids", 2), tasks);
}

TEST_F(Tasks, AndLocalExecutorsKeepTheDriversNohup) {
  folder.write("tasks", "kill -HUP $PPID $$; sleep 0.2; echo alive\n");
  EXPECT_EQ(run(folder, "nohup rpcenv driver --tasks tasks --local-executors 1").output, "alive\n");
}

TEST_F(Tasks, OnesThatAreStoppedWithTheirExecutorRunAgainHoweverOften) {
  // Its executor gets the signal only once the task's shell has gone.
  Process driver = start_driver(
      "[ $EXECUTOR = last ] && exec echo done; "
      "setsid -f sh -c \"echo > ready; while kill -0 $$; do sleep 0.01; done; kill $PPID\" 2> /dev/null; "
      "until rm ready 2> /dev/null; do sleep 0.01; done; kill $$\n",
      "--joblog log");
  for (int i = 0; i < 5; ++i) EXPECT_EQ(start_executor("preempted").wait().status, 1);
  EXPECT_EQ(start_executor("last").wait().status, 0);
  const auto result = driver.wait();
  EXPECT_EQ(std::tuple(result.output, result.status), std::tuple("done\n", 0)) << result.errors;
  EXPECT_EQ(lines_of("log", 2).size(), 2);
}

TEST_F(Tasks, HaveNoTerminalToPromptOn) {
  folder.write("tasks", "read answer < /dev/tty\n");
  EXPECT_EQ(run(folder, "script -qefc 'rpcenv driver --tasks tasks --local-executors 1' screen").status, 1);
  EXPECT_TRUE(has_all(folder.read("screen"), {"line 1 failed"}));
}

TEST_F(Tasks, ProgramsInOtherProcessGroupsEndWithACancelledOne) {
  const std::string task =
      "timeout 100 sh -c 'echo $$ >> pids; exec sleep 100' & "
      "bash -c 'set -m; sleep 100 & echo $! >> pids; wait'; wait\n";
  EXPECT_EQ(run_tasks(task, "--local-executors 1 --task-timeout 2s").status, 1);
  EXPECT_TRUE(all_end("pids"));
  for (const bool kills_executor : {false, true}) {
    folder.write("pids", "");
    std::filesystem::remove(folder / "address");
    const Process driver = start_driver(task);
    const Process executor = start_executor("only");
    lines_of("pids", 2);
    kills_executor ? executor.signal(SIGKILL) : driver.signal(SIGINT);
    EXPECT_TRUE(all_end("pids"));
  }
}

TEST_F(Tasks, GetSigtermFirstHoweverTheyAreEndedAndSigkillIfTheyStay) {
  // In a process group of its own, it takes its time and says much. The shell ignores the signal.
  const std::string task =
      "set -m; sh -c 'trap \"sleep 0.2; seq 5000 && touch cleaned; exit\" TERM; echo > ready; while :; do sleep 1; "
      "done' & "
      "until [ -e ready ]; do sleep 0.01; done; trap '' TERM; echo $$ > pids; [ -e leave ] || exec sleep 100\n";
  const auto has_cleaned_up = [&] {
    const bool has_ended = all_end("pids");
    for (const char* file : {"ready", "pids"}) std::filesystem::remove(folder / file);
    return has_ended && std::filesystem::remove(folder / "cleaned");
  };
  EXPECT_TRUE(run_tasks(task, "--local-executors 1 --task-timeout 2s").output.ends_with("\n5000\n"));
  EXPECT_TRUE(has_cleaned_up());
  for (const int signal : {SIGTERM, SIGKILL}) {
    for (const bool is_for_driver : {true, false}) {
      std::filesystem::remove(folder / "address");
      const Process driver = start_driver(task, is_for_driver ? "--local-executors 1" : "");
      const auto executor = is_for_driver ? nullptr : std::unique_ptr<Process>(new Process(start_executor("only")));
      lines_of("pids", 1);
      (executor ? *executor : driver).signal(signal);
      EXPECT_TRUE(has_cleaned_up()) << "signal " << signal << (is_for_driver ? " to the driver" : " to the executor");
    }
  }
  folder.write("leave", "");
  EXPECT_TRUE(has_all(run_tasks(task).errors, {"left processes behind"}));
  EXPECT_TRUE(has_cleaned_up());
}

TEST_F(Tasks, AWideExecutorWorksUnderTheUsualSoftLimitWhichTasksStillSee) {
  // Each waits until all 256 have begun, and the last lets them go.
  folder.write("tasks", times(255, "exec 3< gate; echo >> begun; read _ <&3; ulimit -Sn\n") +
                            "exec 3<> gate; until [ $(wc -l < begun) = 255 ]; do sleep 0.1; done; ulimit -Sn\n");
  const auto result = run(
      folder, "mkfifo gate; : > begun; ulimit -Sn 1024; rpcenv driver --tasks tasks --local-executors 1 --cores 256");
  EXPECT_EQ(result.status, 0) << result.errors;
  EXPECT_EQ(result.output, times(256, "1024\n"));
}

TEST_F(Tasks, AHardLimitOnDescriptorsCostsSlotsAndNoTask) {
  folder.write("tasks", times(60, "sleep 0.1\n"));
  const auto result = run(folder, "ulimit -n 100; rpcenv driver --tasks tasks --local-executors 1 --cores 50");
  EXPECT_EQ(result.status, 0);
  EXPECT_TRUE(has_all(result.errors, {"13 slots and not 50", "ulimit -Hn"}));
}

// The sanitizers need descriptors of their own.
#if !defined(__SANITIZE_THREAD__) && !defined(__SANITIZE_ADDRESS__)
TEST_F(Tasks, AShortageIsWaitedOutOrElseTheExecutorLeavesAndNoTaskFails) {
  const std::string starve = "prlimit --pid $PPID --nofile=4:";
  const auto waited =
      run_tasks(starve +
                    "; touch short; until grep -q waits said; do sleep 0.01; done; prlimit --pid $PPID --nofile=100:\n"
                    "until [ -e short ]; do sleep 0.01; done\necho third\n",
                "--local-executors 1 --cores 2 2> said");
  EXPECT_EQ(std::tuple(waited.output, waited.status), std::tuple("third\n", 0)) << folder.read("said");

  const auto stopped = run_tasks(times(10, starve + '\n'), "--local-executors 5 --cores 1 --joblog log");
  EXPECT_EQ(stopped.status, 1);
  EXPECT_TRUE(
      has_all(stopped.errors, {"will run again", "Too many open files", "ulimit -n", "every executor has gone"}));
  EXPECT_FALSE(has_all(stopped.errors, {"failed"})) << stopped.errors;
}

TEST_F(Tasks, ALimitThatStopsTheJobIsNamed) {
  folder.write("tasks", "seq 1000000\n");
  const std::string driver = "; exec rpcenv driver --tasks tasks --local-executors 1";
  // With such stacks a thread is refused, and not whichever small allocation follows the last stack that fits.
  for (const std::string limit : {"ulimit -f 100", "ulimit -n 8", "ulimit -n 12", "ulimit -v 90000; ulimit -s 90000"}) {
    const auto result = run(folder, ("exec > /dev/null; " + limit).append(driver));
    EXPECT_EQ(result.status, 1) << limit;
    EXPECT_TRUE(has_all(result.errors, {limit.substr(0, 9)}));
  }
}
#endif

TEST_F(Tasks, TheSpoolTakesRoomOnlyForWhatWaits) {
  // The first task's own output waits all along, so the file is never empty.
  Process driver = start_driver(
      "head -c 300000 /dev/zero; until [ -e go ]; do sleep 0.1; done\n"
      "head -c 20000000 /dev/zero\n" +
          times(300, "head -c 50000 /dev/zero\n"),
      "--local-executors 1 --cores 2 --unordered --joblog log > /dev/null");
  lines_of("log", 302);
  const auto blocks =
      run(folder, "stat -Lc %b $(find /proc/" + std::to_string(driver.id()) + "/fd -lname '*rpcenv-output-*')");
  EXPECT_LT(512 * std::stol(blocks.output), 2'000'000);
  folder.write("go", "");
  EXPECT_EQ(driver.wait().status, 0);
}

TEST_F(Tasks, AStrayMessageFailsOnlyItself) {
  Process driver = start_driver("echo done\n");
  const std::string url = " spark://CoarseGrainedScheduler@" + first_line_of("address").substr(8);
  for (const std::string& stray :
       {"ask" + url + " --method hello < /dev/null", "send" + url + " --method hello < /dev/null",
        "ask" + url + std::string(schema) + "RegisterExecutor",
        "ask" + url + std::string(schema) + R"(RegisterExecutor '{"id": "x", "cores": 1}')",
        "ask" + url + std::string(schema) + "StatusUpdate"}) {
    EXPECT_EQ(run(folder, "rpcenv " + stray).status, 1) << stray;
  }
  run(folder, "rpcenv send" + url + std::string(schema) + R"(StatusUpdate '{"hasEnded": true}')");
  EXPECT_EQ(start_executor("only").wait().status, 0);
  const auto result = driver.wait();
  EXPECT_EQ(std::tuple(result.output, result.status), std::tuple("done\n", 0));
  EXPECT_TRUE(has_all(result.errors, {"on 1 executor"}));
}

}  // namespace
}  // namespace test
