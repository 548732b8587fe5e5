# Records each example of RSpec in healhost's report. RSpec loads this through SPEC_OPTS. It prints
# nothing, and lets no error of its own reach the check.
module HealhostHook
  REPORT = ENV["HEALHOST_TEST_REPORT"].to_s
  # A run that an example starts is not recorded.
  ENV["HEALHOST_TEST_REPORT"] = ""

  def finish(*)
    HealhostHook.record(self) if equal?(RSpec.configuration.reporter)
    super
  end

  def self.record(reporter)
    tests = reporter.examples.map do |example|
      status = example.execution_result.status
      # An example without a title is described by its matcher, which a failure may not reach.
      name = example.metadata[:description_args].to_a.empty? ? example.id : example.full_description
      entry(name, %i[passed failed].include?(status) ? status : :skipped)
    end
    tests << entry("outside of examples", :error) if RSpec.world.non_example_failure
    File.write(REPORT, %({"runner":"rspec","tests":[#{tests.join(",")}]}\n), mode: "ab")
  rescue StandardError
    nil
  end

  # Loading the json library could clash with the version that the project's bundle asks for.
  def self.entry(name, outcome)
    escaped = name.b.gsub(/["\\\x00-\x1f]/n) { |byte| format("\\u%04x", byte.ord) }
    %({"name":"#{escaped}","outcome":"#{outcome}"})
  end

  RSpec::Core::Reporter.prepend(self) unless REPORT.empty?
end
