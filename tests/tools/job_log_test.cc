#include <random>
#include <regex>

#include <gmock/gmock.h>

#include "tests/tools/job.h"

namespace test {
namespace {

constexpr std::string_view header = "Seq\tHost\tStarttime\tJobRuntime\tSend\tReceive\tExitval\tSignal\tCommand\n";

struct JobLog : Job {
  static std::string entry(int seq, int exit_value, const std::string& command) {
    return std::to_string(seq) + "\t:\t1.000\t     0.001\t0\t2\t" + std::to_string(exit_value) + "\t0\t" + command;
  }
  Process::Result resume(std::string_view tasks, const std::string& flag = "--resume") const {
    return run_tasks(tasks, "--local-executors 1 --joblog log " + flag);
  }

  /// Runs 2,000 tasks, ends the driver with `signal` three times, and returns how often each result was printed.
  std::vector<int> counts_after(int signal) const {
    std::string tasks;
    // One in a hundred is slow, so that there are finished tasks behind it. None runs far past the place of a stop.
    for (int i = 0; i < 2000; ++i) {
      tasks += i % 100 == 0 ? "sleep 0.1; " : "";
      tasks += "read most < most; [ $RPCENV_TASK -le $most ] || sleep 100; echo $RPCENV_TASK\n";
    }
    folder.write("tasks", tasks);
    const std::string command =
        "exec rpcenv driver --tasks tasks --local-executors 2 --cores 2 --joblog log --resume >> results";
    std::minstd_rand random(signal);
    for (std::size_t round = 0, place = 0; round < 3; ++round) {
      place += 300 + random() % 250;
      folder.write("most", std::to_string(place + 250) + '\n');
      Process driver(folder, command);
      lines_of("log", place);
      driver.signal(signal);
      EXPECT_EQ(driver.wait().status, signal == SIGKILL ? 137 : 1);
    }
    folder.write("most", "2000\n");
    EXPECT_EQ(run(folder, command).status, 0);
    std::vector<int> counts(2000);
    for (const std::string& line : lines_of("results", 1)) ++counts.at(std::stoi(line) - 1);
    return counts;
  }

  /// The first task stays, the second and third end, and the fourth says that they have.
  Process start_held_job(const std::string& second, const std::string& flags) const {
    folder.write("tasks", "test -e go || sleep 100; echo one\n" + second +
                              "\necho three; echo why >&2; exit 3\necho > ended; test -e go || sleep 100; echo four\n");
    return {folder, "exec rpcenv driver --tasks tasks --local-executors 1 --cores 2 " + flags};
  }
};

TEST_F(JobLog, HasTheColumnsOfGnuParallel) {
  run_tasks("# note\necho 'a\tb'\nexit 3\nkill -9 $$\nsleep 100\n",
            "--local-executors 1 --cores 1 --joblog log --task-timeout 1s");
  const std::regex varying(R"(\tlocal#0\t\d{10}\.\d{3}\t {4}[ \d]\d\.\d{3}\t)");
  EXPECT_EQ(
      std::regex_replace(folder.read("log"), varying, " "),
      std::string(header) +
          "1 0\t4\t0\t0\techo 'a\tb'\n2 0\t0\t3\t0\texit 3\n3 0\t0\t0\t9\tkill -9 $$\n4 0\t0\t-1\t15\tsleep 100\n");
}

TEST_F(JobLog, TellsEachKindOfEndAsGnuParallelDoes) {
  run_tasks(
      "true\nexit 3\nkill -9 $$\nkill $$\nsh -c 'kill $$'\nsh -c 'kill $$'; exit $?\nsleep 100\n"
      "trap 'exit 0' TERM; sleep 100 & wait\ntrap 'exit 7' TERM; sleep 100 & wait\ntrap '' TERM; sleep 100\n",
      "--local-executors 1 --cores 10 --joblog ours --task-timeout 2s");
  run(folder,
      "PARALLEL_SHELL=bash parallel --will-cite -j 10 --timeout 2 --termseq TERM,2000,KILL,25 --joblog theirs < tasks");
  const auto ends_in = [&](const std::string& log) { return run(folder, "cut -f 1,7- " + log + " | sort -n").output; };
  EXPECT_EQ(lines_of("ours", 1).size(), 11);
  EXPECT_EQ(ends_in("ours"), ends_in("theirs"));
}

TEST_F(JobLog, GnuParallelReadsItWhateverAnExecutorIsCalled) {
  Process driver = start_driver("test -e mended && echo a\n", "--joblog log");
  start_executor("only", "--conf 'spark.executor.id=rack 7\tnode 3'").wait();
  driver.wait();
  folder.write("mended", "");
  EXPECT_EQ(run(folder, "parallel --will-cite --joblog log --resume-failed < tasks").output, "a\n");
}

TEST_F(JobLog, ThreeInterruptionsLeaveEachResultExactlyOnce) {
  EXPECT_THAT(counts_after(SIGINT), testing::Each(1));
  EXPECT_EQ(lines_of("log", 1).size(), 2001);
}

TEST_F(JobLog, ThreeKillsLeaveNoResultMissing) { EXPECT_THAT(counts_after(SIGKILL), testing::Each(testing::Ge(1))); }

TEST_F(JobLog, AnInterruptedJobPrintsWhatIsFinishedAndTheResumedOneTheRest) {
  Process driver = start_held_job("echo two", "--joblog log");
  lines_of("ended", 1);
  EXPECT_EQ(folder.read("log"), header);
  driver.signal(SIGTERM);
  const auto first = driver.wait();
  EXPECT_EQ(first.output, "two\nthree\n");
  EXPECT_TRUE(has_all(first.errors, {"line 3 failed", "interrupted after 2 of 4 tasks, and 1 failed", "--resume"}));

  folder.write("go", "");
  const auto second = resume(folder.read("tasks"));
  EXPECT_EQ(std::tuple(second.output, second.status), std::tuple("one\nfour\n", 1));
  EXPECT_TRUE(has_all(second.errors, {"2 tasks ran", "1 failed (see --resume-failed)"}));
}

TEST_F(JobLog, WithoutOneTheOutputStaysAPrefixAndTheLossIsTold) {
  Process driver = start_held_job("echo two", "");
  lines_of("ended", 1);
  driver.signal(SIGINT);
  const auto result = driver.wait();
  EXPECT_EQ(result.output, "");
  EXPECT_TRUE(has_all(result.errors, {"why\n", "line 3 failed, exit status 3", "discarded 2 results", "--joblog"}));
}

TEST_F(JobLog, WhatAStuckReaderDidNotTakeIsNotLoggedAndFailuresAreStillTold) {
  run(folder, "mkfifo full");
  Process driver = start_held_job("seq 100000", "--joblog log 1<>full");
  lines_of("ended", 1);
  driver.signal(SIGTERM);
  EXPECT_TRUE(has_all(driver.wait().errors, {"line 3 failed", "discarded 2 results", "will run again"}));
  EXPECT_EQ(folder.read("log"), header);
}

TEST_F(JobLog, AnInterruptedJobWaitsForAReaderThatIsLate) {
  run(folder, "mkfifo late");
  Process driver = start_held_job("seq 100000", "--joblog log 1<>late");
  lines_of("ended", 1);
  driver.signal(SIGTERM);
  ASSERT_TRUE(eventually([&] { return has_all(driver.errors(), {"interrupt again"}); }));
  EXPECT_EQ(run(folder, "wc -l < late").output, "100001\n");
  EXPECT_EQ(lines_of("log", 3).size(), 3);
}

TEST_F(JobLog, AnOutputThatCannotBeWrittenIsNotLogged) {
  const auto result = run_tasks("true\necho lost\n", "--local-executors 1 --joblog log > /dev/full");
  EXPECT_EQ(result.status, 1);
  EXPECT_TRUE(has_all(result.errors, {"standard output", "No space left"}));
  EXPECT_EQ(lines_of("log", 1).size(), 2);
}

TEST_F(JobLog, ThatOfEachReleaseIsResumed) {
  int releases = 0;
  for (const auto& release : std::filesystem::directory_iterator(RPCENV_SOURCE_DIR "/tests/releases")) {
    if (!std::filesystem::exists(release.path() / "job.log")) continue;
    ++releases;
    const std::string tasks = read_file(release.path() / "tasks.txt");
    folder.write("log", read_file(release.path() / "job.log"));
    folder.write("mended", "");
    EXPECT_EQ(resume(tasks).output, "five\n");
    EXPECT_EQ(resume(tasks, "--resume-failed").output, "two\nfour\n");
    const auto last = resume(tasks, "--resume-failed");
    EXPECT_EQ(std::tuple(last.output, last.status), std::tuple("", 0));
  }
  EXPECT_GT(releases, 0);
}

TEST_F(JobLog, GnuParallelAndTheDriverResumeEachOther) {
  const std::string first = "echo 'a\t{}' \"ü\"\ntest -e mended && echo b\n";
  const std::string parallel = "HOME=$PWD parallel --will-cite -k --joblog log < tasks ";
  resume(first);
  folder.write("tasks", first + "echo c\n");
  EXPECT_EQ(run(folder, parallel + "--resume").output, "c\n");
  folder.write("mended", "");
  EXPECT_EQ(run(folder, parallel + "--resume-failed").output, "b\n");

  folder.write("tasks", first);
  run(folder, "rm log mended; " + parallel);
  EXPECT_EQ(resume(first + "echo c\n").output, "c\n");
  folder.write("mended", "");
  EXPECT_EQ(resume(first + "echo c\n", "--resume-failed").output, "b\n");
}

TEST_F(JobLog, ALineThatIsCutAnywhereIsPassedOver) {
  const std::string whole = std::string(header) + entry(1, 0, "echo one") + '\n' + entry(2, 0, "echo two");
  for (const std::size_t cut : {std::size_t{0}, std::size_t{1}, std::size_t{8}, std::size_t{9}, std::size_t{30}}) {
    for (const std::size_t zeros : {0, 100}) {
      folder.write("log", whole.substr(0, whole.size() - cut) + std::string(zeros, '\0'));
      EXPECT_EQ(resume("echo one\necho two\necho three\n").output, cut == 0 ? "three\n" : "two\nthree\n") << cut;
      const auto again = resume("echo one\necho two\necho three\n");
      EXPECT_EQ(std::tuple(again.output, again.status), std::tuple("", 0)) << again.errors;
    }
  }
  folder.write("log", "Seq\tHo");
  EXPECT_EQ(resume("echo one\n").output, "one\n");
  EXPECT_TRUE(folder.read("log").starts_with(header));
}

TEST_F(JobLog, AChangedLineRunsAgainAndTheOthersStand) {
  resume("echo 1\nehco 2\necho 3\necho 4\n");
  const auto mended = resume("echo 1\necho 2\necho three\necho 4\n");
  EXPECT_EQ(std::tuple(mended.output, mended.status), std::tuple("2\nthree\n", 0));
  EXPECT_TRUE(has_all(mended.errors, {"2 tasks had changed"}));
  const auto piped = run(
      folder, "(cat tasks; echo echo 5) | rpcenv driver --tasks - --local-executors 1 --joblog log --resume-failed");
  EXPECT_EQ(std::tuple(piped.output, piped.status), std::tuple("5\n", 0));
}

TEST_F(JobLog, HasATaskBehindASlowOneAsSoonAsNothingOfItCanBeLost) {
  Process driver = start_driver(
      "test -e go || sleep 100; echo one\necho two; echo why >&2; exit 3\n"
      "echo > three\necho four >&2; exit 4\necho five >&2\necho > six\n",
      "--local-executors 1 --cores 2 --joblog log");
  lines_of("log", 4);
  EXPECT_EQ(run(folder, "cut -f 1,6,7 log | tail -n +2").output, "3\t0\t0\n4\t5\t4\n6\t0\t0\n");
  EXPECT_TRUE(has_all(driver.errors(), {"why\nrpcenv: the task on line 2 failed", "four\nrpcenv: the task on line 4"}));
  driver.signal(SIGKILL);
  EXPECT_EQ(driver.wait().output, "");
  folder.write("go", "");
  const auto rest = resume(folder.read("tasks"));
  EXPECT_EQ(rest.output, "one\ntwo\n");
  EXPECT_TRUE(has_all(rest.errors, {"five\n", "3 tasks ran"}));
}

TEST_F(JobLog, IsReadHoweverItWasSaved) {
  for (const std::string end : {"\r\n", "\r", "  \n", "\n \t\n"}) {
    std::string log = "\xEF\xBB\xBF";
    folder.write("log",
                 log.append(header.substr(0, header.size() - 1)).append(end).append(entry(2, 0, "echo b")).append(end));
    EXPECT_EQ(resume("echo a\necho b \n").output, "a\n");
    EXPECT_EQ(resume("echo a\necho b \n").status, 0);
  }
}

TEST_F(JobLog, OneThatDoesNotMatchIsRefusedByLineAndLeftAsItWas) {
  const std::string start = std::string(header) + entry(1, 0, "echo a") + '\n';
  for (const auto& [log, why] : std::map<std::string, std::string>{
           {std::string(header) + entry(1, 0, "echo b") + '\n', "line 2: its task 1 has moved, to line 2"},
           {std::string(header) + entry(2, 0, "echo a") + '\n', "line 2: its task 2 has moved, to line 1"},
           {start + entry(3, 0, "echo b") + '\n', "line 3: it is of task 3, and the job has 2"},
           {start + entry(0, 0, "echo b") + '\n', "line 3: it is of task 0"},
           {start + "2\t:\t1.0\n" + entry(2, 0, "echo b") + '\n', "line 3: it does not have the 9 columns"},
           {start + std::string(200'000, 'x'), "line 3"},
           {std::string("\0\0binary", 8), "line 1: this is not the header"},
           {"my notes", "line 1: this is not the header"}}) {
    folder.write("log", log);
    const auto result = resume("echo a\necho b\n");
    EXPECT_EQ(std::tuple(result.output, result.status), std::tuple("", 1));
    EXPECT_TRUE(has_all(result.errors, {"the job log log", why}));
    EXPECT_TRUE(folder.read("log") == log);
  }
}

TEST_F(JobLog, IsNeverOverwrittenOrShared) {
  EXPECT_EQ(run_tasks("true\n", "--resume").status, 2);
  EXPECT_EQ(run_tasks("true\n", "--resume-failed").status, 2);
  EXPECT_EQ(run_tasks("true\n", "--joblog log --files missing").status, 1);
  const Process driver = start_driver("true\n", "--joblog log");
  first_line_of("address");
  EXPECT_TRUE(has_all(resume("true\n").errors, {"in use by another driver"}));
  const auto refused = resume("true\n", "");
  EXPECT_EQ(refused.status, 1);
  EXPECT_TRUE(has_all(refused.errors, {"log exists", "--resume"}));
  EXPECT_EQ(folder.read("log"), header);
}

TEST_F(JobLog, NamesATaskOnlyOnceItsOutputIsSyncedAndSyncsInBatches) {
  // All wait behind the first.
  std::string tasks = "until [ -e last ]; do sleep 0.01; done; echo first\n";
  for (int i = 0; i < 100; ++i) tasks += "echo next\n";
  folder.write("tasks", tasks + "touch last; echo last\n");
  // LeakSanitizer does not work under strace.
  const auto result =
      run(folder,
          "ASAN_OPTIONS=detect_leaks=0 strace -fy -o calls -e trace=write,fdatasync -P $PWD/results -P $PWD/log "
          "rpcenv driver --tasks tasks --local-executors 1 --cores 2 --joblog log > results");
  ASSERT_EQ(result.status, 0) << result.errors;
  bool is_synced = true;
  int syncs = 0;
  std::istringstream calls(folder.read("calls"));
  for (std::string call; std::getline(calls, call);) {
    if (has_all(call, {"write(1<"})) is_synced = false;
    if (has_all(call, {"fdatasync(1<"})) is_synced = true, ++syncs;
    EXPECT_TRUE(is_synced || !has_all(call, {"/log>"})) << call;
  }
  EXPECT_TRUE(syncs > 0 && syncs < 102) << syncs;
  EXPECT_EQ(lines_of("log", 1).size(), 103);
}

}  // namespace
}  // namespace test
